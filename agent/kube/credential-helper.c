#include "agent/kube/credential-helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/net/file.h"
#include "agent/runtime/clock.h"
#include "k8s/files/exec-credential.h"
#include "k8s/json/js.h"

#define LOGIN_TIMEOUT SECONDS(300)
#define LONGEST_OUTPUT ((size_t) 1 << 20)
#define LONGEST_COMPLAINT 600
#define EXIT_POLL 10

struct helper_process {
    pid_t pid;
    struct pollfd pipes[2]; /* Its stdout and stderr; -1 once closed, or if it is the terminal. */
    struct text output[2];
};

/* Of two values for one name, programs differ in which they take. */
static void
add_variable(struct strlist *variables, const char *assignment)
{
    size_t length = strcspn(assignment, "=") + 1;
    for (size_t i = 0; i < variables->count; i++) {
        if (strncmp(variables->items[i], assignment, length) == 0) {
            xreplace(&variables->items[i], xstrdup(assignment));
            return;
        }
    }
    strlist_add(variables, assignment);
}

static void
make_environment(const struct kube_access *access, bool interactive, struct strlist *variables)
{
    for (char **variable = environ; *variable; variable++) {
        strlist_add(variables, *variable);
    }
    for (size_t i = 0; i < access->helper.env.count; i++) {
        add_variable(variables, access->helper.env.items[i]);
    }
    AUTO_TEXT struct text ca = {0};
    if (access->ca_file) {
        free(file_read(access->ca_file, JS_MAX_BYTES, &ca));
    }
    AUTO_FREE char *request =
        exec_credential_request(access, str_or(access->ca_data, ca.data), interactive);
    AUTO_FREE char *assignment = xasprintf("KUBERNETES_EXEC_INFO=%s", request);
    add_variable(variables, assignment);
}

/* The caller frees the array, which borrows the strings. */
static char **
terminated(const struct strlist *list)
{
    return memcpy(xcalloc(list->count + 1, sizeof(char *)), list->items,
                  list->count * sizeof(char *));
}

/* Returns 0 or an errno. */
static int
start(struct helper_process *process, const struct kube_access *access, bool interactive)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (!interactive) {
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    }
    int error = 0, its_ends[2] = {-1, -1};
    for (int i = 0; !error && i < (isatty(STDERR_FILENO) ? 1 : 2); i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC)) {
            error = errno;
        } else {
            process->pipes[i] = (struct pollfd){.fd = ends[0], .events = POLLIN};
            its_ends[i] = ends[1];
            posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO + i);
        }
    }

    AUTO_STRLIST struct strlist variables = {0};
    make_environment(access, interactive, &variables);
    AUTO_FREE char **argv = terminated(&access->helper.argv);
    AUTO_FREE char **envp = terminated(&variables);
    error = error ? error : posix_spawnp(&process->pid, argv[0], &actions, NULL, argv, envp);
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < 2 && its_ends[i] >= 0; i++) {
        close(its_ends[i]);
    }
    return error;
}

static void
close_pipe(struct pollfd *end)
{
    if (end->fd >= 0) {
        close(end->fd);
        end->fd = -1;
    }
}

/* Returns false if nothing came in that time. */
static bool
read_some(struct helper_process *process, int wait)
{
    if (poll(process->pipes, 2, wait) <= 0) {
        return false;
    }
    for (int i = 0; i < 2; i++) {
        if (process->pipes[i].revents) {
            char bytes[4096];
            ssize_t count = read(process->pipes[i].fd, bytes, sizeof bytes);
            if (count > 0 && process->output[i].length < LONGEST_OUTPUT) {
                text_put(&process->output[i], bytes, (size_t) count);
            } else {
                close_pipe(&process->pipes[i]);
            }
        }
    }
    return true;
}

/* It waits for the exit, not for the pipes: a browser that the helper has opened keeps those. */
static char *
await_exit(struct helper_process *process, int64_t timeout)
{
    int status = 0;
    for (int64_t deadline = clock_now() + timeout; !waitpid(process->pid, &status, WNOHANG);) {
        if (clock_now() >= deadline) {
            kill(process->pid, SIGKILL);
            waitpid(process->pid, NULL, 0);
            AUTO_FREE char *waited = scalar_format_duration(timeout);
            return xasprintf("it gave no answer within %s", waited);
        }
        read_some(process, EXIT_POLL);
    }
    while (read_some(process, 0)) {
    }
    if (WIFSIGNALED(status)) {
        return xasprintf("it was ended by signal %d", WTERMSIG(status));
    }
    return WEXITSTATUS(status) ? xasprintf("it exited with status %d", WEXITSTATUS(status)) : NULL;
}

/* Appends ": " and the end of 'text', as one line. */
static void
put_complaint(struct text *out, const char *text)
{
    AUTO_STRLIST struct strlist lines = {0};
    strlist_split(&lines, text, '\n');
    AUTO_FREE char *line = strlist_join(&lines, " ");
    size_t skipped = strlen(line) - MIN(strlen(line), LONGEST_COMPLAINT);
    text_puts(out, !*line ? "" : skipped ? ": ..." : ": ");
    text_put_printable(out, line + skipped);
}

static char *
run(struct kube_access *access, int64_t timeout, struct text *complaint)
{
    const struct kube_helper *helper = &access->helper;
    bool interactive = helper->interaction != INTERACTION_NEVER && isatty(STDIN_FILENO);
    if (helper->interaction == INTERACTION_ALWAYS && !interactive) {
        return xstrdup("its interactiveMode is Always, and standard input is not a terminal");
    }

    struct helper_process process = {.pipes = {{.fd = -1}, {.fd = -1}}};
    int cause = start(&process, access, interactive);
    char *error = cause ? xasprintf("cannot run it: %s", strerror(cause))
                        : await_exit(&process, interactive ? MAX(timeout, LOGIN_TIMEOUT) : timeout);
    if (!error) {
        error =
            exec_credential_take(access, text_cstr(&process.output[0]), process.output[0].length);
    }
    put_complaint(complaint, cause ? helper->install_hint : process.output[1].data);
    for (int i = 0; i < 2; i++) {
        close_pipe(&process.pipes[i]);
        text_destroy(&process.output[i]);
    }
    return error;
}

char *
credential_helper_run(struct kube_access *access, int64_t timeout)
{
    AUTO_TEXT struct text complaint = {0};
    AUTO_FREE char *error = run(access, timeout, &complaint);
    AUTO_FREE char *name = str_quote(access->helper.argv.items[0]);
    return error ? xasprintf("the kubeconfig's credential helper (exec) %s failed: %s%s", name,
                             error, text_cstr(&complaint))
                 : NULL;
}
