# config/ holds safedb.yaml and safedb.lock. From the repository's root:
#
#   docker build -f examples/dbserver/Dockerfile -t dbserver .
#   docker run --rm -i --read-only --tmpfs /tmp --cap-drop ALL -e DATABASE_URL -e MCP_AUDIT_KEY \
#     -v "$PWD/config:/config:ro" -v dbserver-audit:/audit dbserver
FROM golang:1.26.8-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -X github.com/mcpguard/mcpguard/internal/cli.version=$VERSION" -o /out/dbserver ./examples/dbserver && mkdir /out/audit

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/dbserver /dbserver
COPY --from=build --chown=65532:65532 /out/audit /audit
USER 65532:65532
# A relative audit.path, such as the default, lands in the volume. A SQLite
# database needs an absolute path, such as /config/shop.db.
VOLUME /audit
WORKDIR /audit
ENTRYPOINT ["/dbserver", "--config", "/config/safedb.yaml"]
