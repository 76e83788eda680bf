package sqlwrite

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/sql/policyview"
	"github.com/mcpguard/mcpguard/readonly"
)

// An author is one caller in one round of a call, with the rules then in force.
type author struct {
	db    *database
	rules *Rules
	view  policyview.View
	// operator says that no policy applies.
	operator bool
	id       string
	// scopes leaves out roles that another of the caller's has won over.
	scopes   []string
	settings map[string]string
	// owner is who the caller's writes belong to.
	owner string
	// facts are for the audit log.
	facts trail.SQL
	// held is the author's part of db.held, and raw what of that is rows.
	held, raw int64
}

func (w *Writer) asOperator(ctx context.Context) (*author, error) {
	view, err := w.reader.Planner().View(ctx)
	if err != nil {
		return nil, err
	}
	db, err := w.connect(view.Engine())
	return &author{db: db, rules: w.rules.Load(), view: view, operator: true}, err
}

// asCaller takes a context that has the caller.
func (w *Writer) asCaller(ctx context.Context, caller readonly.Caller) (*author, error) {
	a, err := w.asOperator(ctx)
	if err != nil {
		return nil, err
	}
	a.operator, a.id = false, caller.ID
	role, err := w.reader.Role(ctx)
	if err != nil {
		return nil, err
	}
	roles := w.reader.Policy().Roles
	a.scopes = slices.DeleteFunc(slices.Clone(caller.Scopes), func(scope string) bool { _, isRole := roles[scope]; return isRole && scope != role })
	a.settings, err = a.view.Settings()
	if err != nil {
		return nil, err
	}
	// All servers on stdio have the same caller, so there the claims tell them apart.
	// So do settings: row security cannot be asked about a row that is gone.
	var claims map[string]any
	if caller.Alone {
		claims = caller.Claims
	}
	a.owner, err = ownerOf(caller.ID, claims, a.settings)
	return a, err
}

// ownerOf is stored in the journal, so it must never change.
func ownerOf(id string, claims map[string]any, settings map[string]string) (string, error) {
	parts := []string{id}
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		claim, err := json.Marshal(claims[name])
		if err != nil {
			return "", err
		}
		parts = append(parts, "claim", name, strings.Trim(string(claim), `"`))
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		parts = append(parts, "setting", name, settings[name])
	}
	return digest(parts...), nil
}

func holdsOne(scopes, roles []string) bool {
	return len(roles) == 0 || slices.ContainsFunc(scopes, func(scope string) bool { return slices.Contains(roles, scope) })
}

// selectRows runs a query under the caller's policy.
func (a *author) selectRows(ctx context.Context, q policyview.Query) (*policyview.Rows, error) {
	rows, err := a.view.Select(ctx, q)
	if refusal, ok := errors.AsType[*readonly.Error](err); ok {
		return nil, refuse(refusal.Code, "A write is previewed as a SELECT, which failed. %s", refusal.Message)
	} else if err != nil {
		return nil, err
	}
	a.facts.Tables = append(a.facts.Tables, rows.Facts.Tables...)
	for name, count := range rows.Facts.Lookups {
		a.noteLookups(name, count)
	}
	return rows, nil
}

func (a *author) noteLookups(column string, count int) {
	if a.facts.Lookups == nil {
		a.facts.Lookups = map[string]int{}
	}
	a.facts.Lookups[column] = max(a.facts.Lookups[column], count)
}

// note tells the audit log all that is known so far.
func (a *author) note(ctx context.Context) {
	facts := a.facts
	facts.Tables, facts.Lookups = slices.Compact(slices.Sorted(slices.Values(facts.Tables))), maps.Clone(facts.Lookups)
	trail.Note(ctx, func(f *trail.Facts) { f.SQL = &facts })
}
