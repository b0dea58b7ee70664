EXTRA_DIST += packaging/demo packaging/scenes
EXTRA_DIST += packaging/helm/meshlet/files/alerts.yaml
EXTRA_DIST += packaging/helm/meshlet/crds
EXTRA_DIST += .dockerignore packaging/debian packaging/generate packaging/helm packaging/image
dist_man_MANS = packaging/man/meshlet.8 packaging/man/meshlet.conf.5 packaging/man/kubectl-meshlet.1
bashcompletiondir = $(datadir)/bash-completion/completions
dist_bashcompletion_DATA = packaging/meshlet.bash
zshcompletiondir = $(datadir)/zsh/site-functions
dist_zshcompletion_DATA = packaging/_meshlet

# Under this name it is a kubectl plugin.
install-exec-hook:
	cd "$(DESTDIR)$(bindir)" && ln -sf meshlet kubectl-meshlet
uninstall-hook:
	rm -f "$(DESTDIR)$(bindir)/kubectl-meshlet"
EXTRA_DIST += packaging/argo-plugin
