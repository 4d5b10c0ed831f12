# Every service, in one image. Build it with `turnkeep image service`, which supplies the context.
# It holds neither harness: those belong in the computer's image. A base needs only Node 20.20 or later.
ARG BASE=node:22-bookworm-slim
FROM ${BASE}
COPY turnkeep/ /opt/turnkeep/
ENV NODE_ENV=production
USER 1000:1000
ENTRYPOINT ["node", "/opt/turnkeep/dist/cli/main.js"]
