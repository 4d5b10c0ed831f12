# The image of an AgentCore microVM. Build it with `turnkeep agentcore deploy`, which supplies the context.
ARG COMPUTER
FROM ${COMPUTER}
USER 0:0

# The root file system is writable here, so ownership is what keeps the agent to its own folders.
RUN test -x /usr/bin/setpriv \
    && rm -rf /tmp \
    && install -d -o 1000 -g 1000 /tmp \
    && find / -xdev -type d -perm -0002 -exec chmod o-w {} +

COPY agentcore-server.mjs /opt/turnkeep/

ENV TURNKEEP_AGENTCORE=1
EXPOSE 8080
# Bash stays as process 1 because it reaps orphans, and Node does not.
ENTRYPOINT ["bash", "-c", "trap exit TERM; node /opt/turnkeep/agentcore-server.mjs & wait $!"]
