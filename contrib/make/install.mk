# install    copies the programs, plug-ins, manual, examples and completions to PREFIX, below DESTDIR if that is set
# uninstall  removes what install put there
# dist       the last commit, as BUILD/dist/dtf-VERSION.tar.gz
# deb        a Debian package, in BUILD/dist
# bundle     an archive in BUILD/dist that brings its libraries along, and runs wherever it is unpacked
#
# deb and bundle first install the packages that they lack.

PREFIX ?= /usr/local

.PHONY: install uninstall dist deb bundle make-deb make-bundle

install: all
	contrib/install/files install $(call quote,$(DESTDIR)) $(call quote,$(PREFIX)) $(BUILD)

uninstall:
	contrib/install/files uninstall $(call quote,$(DESTDIR)) $(call quote,$(PREFIX))

dist:
	contrib/install/dist $(BUILD)

deb bundle:
	contrib/packages install build run $@
	$(MAKE) $(JOBS) make-$@

make-deb: all
	contrib/install/deb $(BUILD)

make-bundle: all $$(GPU_CHECK_PROGRAMS)
	contrib/install/bundle $(BUILD) '$(GPU_CHECK)' $(GPU_CHECK_PROGRAMS) $(GPU_CHECK_FILES)
