# Checks of the image, the manifests and the installed program. They download, and all but
# test-manifests need root.

KUBERNETES_HOME := $(dir $(PYTHON_HOME))kubernetes

.PHONY: test-deployment test-image test-manifests test-install

test-deployment: test-image test-manifests test-install

# These let buildah work inside a container or a small virtual machine.
test-image: export BUILDAH := buildah --storage-driver vfs
test-image: export BUILDAH_ISOLATION := chroot
test-image: export BUILDAH_FORMAT := docker

# BASE=IMAGE names a base image that buildah already has.
test-image: $(if $(BASE),,build/debian.tar)
	@config/install-packages buildah:buildah ip:iproute2 curl:curl jq:jq ffmpeg:ffmpeg \
	    $(SPEECH_PACKAGES)
ifndef BASE
	root=$$($(BUILDAH) from scratch) && $(BUILDAH) add $$root $< && \
	    $(BUILDAH) commit --rm $$root beamd-base
endif
	$(BUILDAH) bud --pull-never --build-arg BASE=$(or $(BASE),beamd-base) \
	    -f docker/Dockerfile -t beamd .
	tests/deployment/check-image beamd

test-manifests: $(KUBERNETES_HOME)/bin/kube-apiserver
	@config/install-packages openssl:openssl python3:python3
	PATH="$(KUBERNETES_HOME)/bin:$$PATH" tests/deployment/check-manifests

test-install: deb build/debian.tar
	@config/install-packages git:git curl:curl jq:jq lintian:lintian systemd-analyze:systemd \
	    man:man-db zsh:zsh
	tests/deployment/check-install $(BUILD)/beamd $(BUILD)/beamd_*.deb build/debian.tar

# A bare Debian that downloads as this machine does, and trusts what it trusts.
build/debian.tar:
	@config/install-packages mmdebstrap:mmdebstrap
	@mkdir -p $(@D)
	mmdebstrap --quiet --variant=apt --aptopt="$$(apt-config dump Acquire)" \
	    --customize-hook='copy-in /usr/local/share/ca-certificates /usr/local/share' bookworm $@

$(KUBERNETES_HOME)/bin/kube-apiserver:
	micromamba create -q -y -p $(KUBERNETES_HOME) -c conda-forge \
	    kubernetes-server kubernetes-client etcd docker-compose
