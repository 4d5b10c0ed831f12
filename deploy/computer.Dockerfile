# The computer that agents work in. Build it with `turnkeep image build`, which supplies the context.
# A base needs bash and Node 20 or later. Missing tools are installed with apt; a base of your own may do without them.
ARG BASE=node:22-bookworm-slim
FROM ${BASE}
ARG HARNESSES
ARG NEEDS_TOOLS
USER root

RUN for tool in git git-lfs rg python3 cc c++ make curl ps; do command -v "$tool" >/dev/null || missing=1; done; \
    python3 -c 'import ensurepip' 2>/dev/null || missing=1; \
    if [ -n "$missing" ]; then \
      apt-get update \
      && apt-get install -y --no-install-recommends \
        ca-certificates curl g++ gcc git git-lfs libc6-dev make procps python3 python3-venv ripgrep \
      && rm -rf /var/lib/apt/lists/* \
      || { echo "Warning: the base lacks some of git, git-lfs, ripgrep, Python and a C toolchain, and apt could not add them."; \
           [ -z "$NEEDS_TOOLS" ]; }; \
    fi

COPY programs/ /opt/turnkeep/

RUN set -e; \
    command -v node >/dev/null; command -v bash >/dev/null; \
    [ ! -f /opt/turnkeep/authorities.pem ] || export NODE_EXTRA_CA_CERTS=/opt/turnkeep/authorities.pem; \
    [ -d /opt/turnkeep/node_modules ] \
      || npm install --prefix /opt/turnkeep --cache /tmp/npm --ignore-scripts --legacy-peer-deps ${HARNESSES}; \
    rm -rf /tmp/npm /opt/turnkeep/authorities.pem; \
    sed -i '/^[^:]*:[^:]*:1000:/d' /etc/passwd /etc/group; \
    echo 'agent:x:1000:1000:agent:/home/agent:/bin/bash' >> /etc/passwd; \
    echo 'agent:x:1000:' >> /etc/group; \
    install -d -o 1000 -g 1000 /workspace /home/agent /runtime

USER 1000:1000
ENTRYPOINT ["node", "--v8-pool-size=1", "/opt/turnkeep/runtime.mjs"]
