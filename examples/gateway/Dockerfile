# config/ holds mcpguard.yaml and tools.lock. From the repository's root:
#
#   docker build -f examples/gateway/Dockerfile -t gateway .
#   docker run --rm -i --read-only --tmpfs /tmp --cap-drop ALL \
#     -v "$PWD/config:/config:ro" -v gateway-state:/state gateway
#
# /config is read-only, so the policy says "state: /state/state.db" and keeps its
# audit log there too, or on stderr. Add your servers in an image of your own:
#
#   FROM gateway
#   USER root
#   RUN npm install --global @modelcontextprotocol/server-filesystem
#   USER 65532:65532
FROM golang:1.26.8-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -X github.com/mcpguard/mcpguard/internal/cli.version=$VERSION" -o /out/gateway ./examples/gateway

# Most servers need Node.js. Any base will do that has /bin/sh, which ends their process groups.
FROM node:22-bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tini && rm -rf /var/lib/apt/lists/* \
  && install -d -o 65532 -g 65532 /state
COPY --from=build /out/gateway /usr/local/bin/gateway
USER 65532:65532
# npx keeps its cache under HOME.
ENV HOME=/tmp
VOLUME /state
# tini collects the processes that a server leaves behind, and passes SIGTERM to the gateway alone.
ENTRYPOINT ["tini", "--", "gateway", "--config", "/config/mcpguard.yaml"]
