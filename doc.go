// Package mcpguard makes an existing MCP server safe to hand to an AI agent.
//
// This package holds no code. Start with
// [github.com/mcpguard/mcpguard/guard], which installs guards on a server.
// Its five main guards take values from three more:
//
//   - allowlist: which tools exist now
//   - confirm: previews, and who approves them
//   - readonly, with sqlite, postgres and mysql: connections that cannot write
//
// Each of the others meets one further need:
//
//   - guard/policyfile: all guards from one reviewed file
//   - guard/proxy, guard/mcpgo: servers that are not built on the go-sdk
//   - guard/policy: capabilities and resource scopes
//   - guard/pin: tools whose definitions cannot change unseen
//   - guard/redact, guard/flow: what reaches the model, and where it may send things
//   - confirm/inbox: approval outside the client
//   - readonly/sqltools, readonly/config: SQL tools under a policy for tables, rows and columns
//   - confirm/sqlwrite: SQL writes with a preview and an undo
//   - guard/audit, guard/otelguard: a log that shows tampering, and telemetry
//   - guard/state, guard/sqlitestore, guard/redisstore: limits and approvals that outlive a request
//   - guard/httplimit: bounded memory for large HTTP requests
//   - guard/guardtest: a hardening suite for your own tests
//
// # Compatibility
//
// Safe defaults come first: a wrong result, a loss or a leak under default settings
// is mended, even if that changes what a program does. Otherwise a program that
// follows a release's README and docs keeps working, with the names, keys and
// commands that those show. Such a thing breaks only where users gain, and
// CHANGELOG.md then has the upgrade step. Everything else may change.
//
// What a release stored opens whole in every later one, as it is or through a
// migration: allowlists, SQL
// configurations, policy files, lock files, state, undo journals, and audit logs
// with their checkpoints. Each format has a version.
package mcpguard
