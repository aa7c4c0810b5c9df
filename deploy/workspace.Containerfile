# What a workspace's pod runs: the fence, the sidekick, and the worker with the user's tools.
# From the repository's root:
#   docker build -f deploy/workspace.Containerfile -t REGISTRY/onggi-workspace:0.3.0 .
# Our code comes last, so that a change to it rebuilds only a small layer.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates python3 python3-venv \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

# Only the modules that download mise are copied, so that other edits do not download it again.
FROM python AS mise
ARG NPM_CONFIG_REGISTRY
ARG NODE_EXTRA_CA_CERTS
COPY common/onggi_common/mise.py common/onggi_common/npm.py /source/onggi_common/
COPY common/onggi_common/home/files.py /source/onggi_common/home/
RUN cd /source && python3 -m onggi_common.mise /out

FROM python AS libraries
COPY constraints.txt /
RUN python3 -m venv /venv \
 && /venv/bin/pip install --no-cache-dir -c /constraints.txt --target /out \
      asyncssh cryptography dnspython h11 h2 pyghostty uvloop zstandard

FROM python
COPY deploy/lend_system.py /.onggi/
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      bash-completion bzip2 curl fakeroot file g++ gcc git git-lfs iproute2 less libc6-dev make \
      nano ncurses-term netbase nftables openssh-client patch pkg-config procps python-is-python3 \
      python3-dev ripgrep rsync skopeo tmux unzip vim-tiny xz-utils zip zstd \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
 && useradd --uid 1000 --shell /bin/bash --create-home --skel /dev/null sandbox \
 && useradd --uid 1337 --shell /usr/sbin/nologin --home-dir /var/lib/sidekick sidekick \
 && find / -xdev -type f -perm /6000 -exec chmod ug-s {} + \
 && python3 /.onggi/lend_system.py

# A pod mounts /opt from its volume, so our code lies elsewhere, behind a link.
COPY --from=mise /out /.onggi/code/
COPY --from=libraries /out /.onggi/code/packages/
COPY --chmod=644 common/onggi_common/system/etc /etc/
ENV LANG=C.UTF-8 \
    PATH=/home/sandbox/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/.onggi/bin
WORKDIR /home/sandbox
CMD ["/opt/onggi/bin/python", "-I", "-m", "onggi_worker.pod"]

COPY common sidekick worker workspace_schema /.onggi/code/ours/
RUN cd /.onggi/code \
 && ln -s /.onggi/code /opt/onggi \
 && ln -s volume/system /.onggi/set-aside \
 && mkdir bin \
 && ln -s "$(realpath /usr/bin/python3)" libexec/python \
 && library=$(realpath "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')") \
 && printf '%s\n' "$library" "$library/lib-dynload" "$PWD/packages" "$PWD/ours" >bin/python._pth \
 && PYTHONPATH=ours python3 -m onggi_common.system.launchers \
 && /opt/onggi/bin/python -m compileall -q "$PWD/ours" \
 && chmod -R a+rX ours bin
USER 1000:1000
