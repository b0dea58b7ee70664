/* The table of commands, which gives dispatch, --help and completion. */
#pragma once

/* Runs the command line, and returns the exit status. */
int commands_main(int argc, char **argv);
