package sqlwrite

import (
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Descriptions name no other tool, since a prefix or an allowlist could make that
// wrong. Output schemas admit further properties, so that a release can add some.

var writeOutput = json.RawMessage(`{"type": "object", "required": ["id", "row_count"], "properties": {
	"id": {"type": "string", "description": "The write's id, by which it can be undone. Empty if no row matched."},
	"row_count": {"type": "integer", "description": "How many rows were written, in all tables."},
	"keys": {"type": "array", "items": {"type": "object"}, "description": "The primary keys of an INSERT's rows, in its order."},
	"irreversible": {"type": "boolean", "description": "The person approved a write that cannot be undone."}}}`)

var destructive = &mcp.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(false)}

var runWrite = mcp.Tool{
	Name: "run_write", Title: "Change rows", Annotations: destructive, OutputSchema: writeOutput,
	Description: "Run one INSERT … VALUES, UPDATE or DELETE on one table, in the database's own SQL dialect. " +
		"A person is shown the rows and must approve. The write is capped, and can be undone by its id. " +
		"Conditions and values may use subqueries, under the same rules as a query. " +
		"A DELETE includes what ON DELETE CASCADE and SET NULL do to other tables, as one write. An INSERT answers with the keys of its rows. " +
		"Joins, WITH, RETURNING and upserts are refused, as is a change to a primary key or to a column that other rows refer to.",
	InputSchema: json.RawMessage(`{"type": "object", "additionalProperties": false, "required": ["statement"], "properties": {
		"statement": {"type": "string", "description": "One statement, with its values written out and no placeholders."},
		"with_dependents": {"type": "boolean", "description": "For a DELETE: also delete the rows, in any table, whose foreign keys would block it."}}}`),
}

var undoWrite = mcp.Tool{
	Name: "undo_write", Title: "Undo a write", Annotations: destructive, OutputSchema: writeOutput,
	Description: "Put the rows of one of your writes back as they were. A person must approve. It works once, and only if nothing that it wrote has changed since.",
	InputSchema: json.RawMessage(`{"type": "object", "additionalProperties": false, "required": ["id"], "properties": {
		"id": {"type": "string", "description": "The write's id."}}}`),
}

var listWrites = mcp.Tool{
	Name: "list_writes", Title: "List writes",
	Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, DestructiveHint: new(false), OpenWorldHint: new(false)},
	Description: "List your recent writes with their ids, newest first.",
	InputSchema: json.RawMessage(`{"type": "object", "properties": {}, "additionalProperties": false}`),
	OutputSchema: json.RawMessage(`{"type": "object", "required": ["writes", "truncated"], "properties": {
		"truncated": {"type": "boolean", "description": "Older writes are left out."},
		"writes": {"type": "array", "items": {"type": "object", "required": ["id", "operation", "schema", "table", "row_count", "written_at", "expires_at", "undone"], "properties": {
			"id": {"type": "string"}, "operation": {"type": "string"}, "schema": {"type": "string"}, "table": {"type": "string"}, "row_count": {"type": "integer"},
			"written_at": {"type": "string"}, "expires_at": {"type": "string", "description": "Until when it can be undone."}, "undone": {"type": "boolean"},
			"rows_left": {"type": "integer", "description": "How many rows the operator's undo has skipped."},
			"irreversible": {"type": "boolean", "description": "It was approved as a write that cannot be undone."}}}}}}`),
}
