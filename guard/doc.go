// Package guard makes an existing MCP server safe to hand to an AI agent.
//
// # Guarding a server
//
// Add your tools as you do today, then give [Protect] a list of guards. Five
// cover most servers:
//
//   - [Allowlist]: a tool that is not on the list does not exist.
//   - [RateLimit]: a caller cannot flood the tools.
//   - [ValidateInput]: arguments must fit the tool's own schema.
//   - [RequireConfirm]: a person approves a preview before the tool runs.
//   - [ReadOnlyConn]: the handler's database connection cannot write.
//
// [Authorize] gives callers different rights, [Audit] records every call, and
// [Timeout], [MaxConcurrent] and [MaxOutput] bound what one costs.
//
// A guard covers all that it can judge: every tool, and most guards resources and
// prompts too. [For], [ForTools] and [Except] choose tools. Resources, prompts and
// custom methods do not exist until [Resources], [Prompts] or [Unguarded] opens
// them. Protect refuses to start on a mistake, such as a mistyped name. [Tool]
// guards a single handler.
//
// To try guards on live traffic first, use [UnsafeShadow]. To change them while
// serving, use [Installation.Replace] or [Live].
//
// # Writing a guard
//
// Use [Admit] to decide on a call, [Results] to judge or edit what goes back,
// [View] to hide a tool, [Observe] to watch, and [Func] to run around the handler.
//
// Observers come first, wherever they are listed, then views. The arguments are
// then parsed once, and the other guards run in the order written. Result guards
// run after the handler. docs/call.md follows one call through all of this.
//
// # When a call does not succeed
//
// A [Refusal] means that nothing happened. It reaches the model as an isError
// result that says what to do next, with a stable [Code] in _meta. A [Failure]
// looks the same, but comes after the handler started, so the action may have
// happened. An error inside a guard refuses the call.
//
// Some protection needs no guard. Arguments that two JSON decoders could read
// differently are refused, as are oversized ones. A panic or a nil result becomes
// a tool error, whose detail is logged and not sent. (From v1.9 the SDK turns a
// nil result into an empty success before the guards see it.) [Configure] sets the
// logger, the limits and how callers are told apart.
//
// # Compatibility
//
// Safe defaults come first. Otherwise a program that follows a release's README and
// docs keeps working; where one must change, CHANGELOG.md has the upgrade step. New
// fields may be added to structs, so name the fields in literals. Messages are
// for reading and may change; codes do not.
package guard
