package postgres

import (
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// saltSetting holds the salt for the length of one transaction.
const saltSetting = "mcpguard.salt"

// opaque is no mask to the caller. It hides a clear column from the planner, which
// then cannot use an index on it. See scans.go.
const opaque engine.Mask = "opaque"

// maskTemplates have ? for the value as text. Each starts a CASE, through which
// the planner can infer nothing about the column, and so picks no index on it.
// The collations stand in for the column's own, which may not support searching.
// The operators have their schema, or a policy's extra ones would take their place.
var maskTemplates = map[engine.Mask]string{
	engine.Redact: `CASE WHEN ? IS NOT NULL THEN '` + engine.Redacted + `'`,
	engine.Email: `CASE WHEN ? COLLATE "C" OPERATOR(pg_catalog.~) '^` + engine.EmailPattern + `$'` +
		` THEN left(?, 1)` + concat + `'***@'` + concat + `split_part(? COLLATE "default", '@', 2)` +
		` WHEN ? IS NOT NULL THEN '` + engine.Redacted + `'`,
	engine.Partial: `CASE WHEN length(?) OPERATOR(pg_catalog.>) 4 THEN left(?, 2)` + concat + `'***'` + concat + `right(?, 2)` +
		` WHEN ? IS NOT NULL THEN repeat('*', length(?))`,
	engine.Hash: `CASE WHEN ? IS NOT NULL THEN ` +
		`encode(sha256(convert_to(current_setting('` + saltSetting + `')` + concat + `':'` + concat + `?, 'UTF8')), 'hex')`,
}

const concat = ` OPERATOR(pg_catalog.||) `

// costlyBranch is one that only NULL reaches and nothing takes. It raises the
// planner's estimate of a mask to more than ten operators, above which the mask
// is computed after ORDER BY and LIMIT, for the rows returned and not for all.
const costlyBranch = ` WHEN ? OPERATOR(pg_catalog.<) ANY ('{0,0,0,0,0,0,0,0,0,0,0,0,0,0}') THEN NULL`

func (s *statement) maskOf(c engine.BoundColumn) string {
	name, template := quote(c.Name), maskTemplates[c.Mask]
	if c.Mask == opaque {
		return "CASE WHEN now() IS NULL THEN " + name + " ELSE " + name + " END"
	}
	if s.sorts && c.Mask != engine.Redact {
		template += costlyBranch
	}
	return strings.ReplaceAll(template, "?", name+"::text") + " END"
}

func quote(name string) string { return dialect.Quote(name) }
