package readonly

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A history is what a running Reader has protected. A change of schema can take
// away the reason, as detaching a partition does, but not the protection. It does
// not change once made.
type history struct {
	// known holds the relations that the policy's author could have seen.
	known map[engine.Name]bool
	// A relation is recognized by its name and, after a rename, by its ID.
	byName map[engine.Name]*memory
	byID   map[string]*memory
	// onReplace is the part that the policy alone would not protect. It is all that
	// an edited policy starts from, so that an edit can lift its own rules.
	onReplace *history
}

// A memory is what is known of one relation.
type memory struct {
	// columns are the folded names, in order.
	columns []string
	// masks has every column that was seen, by folded name, and masksByID the
	// protected ones by the engine's ID.
	masks, masksByID map[string]engine.Mask
	// protected says that the relation has had a protected column.
	protected bool
	closed    bool
	// unlisted says that it has been known under a name that was not allowed.
	unlisted bool
	filters  []filter
}

func (m *memory) protects() bool { return m.protected || m.closed || len(m.filters) > 0 }

func signature(columns []string) string { return strings.Join(columns, "\x00") }

// recall protects all that was protected before, and what is new: that may be
// protected data which was renamed or copied.
func (a *access) recall(past *history) {
	alike := map[string][]*memory{}
	for _, m := range past.byName {
		if m.protects() {
			alike[signature(m.columns)] = append(alike[signature(m.columns)], m)
		}
	}
	for _, r := range a.relations {
		if a.protects && !past.known[a.key(r.Name)] && !r.listed {
			r.allowed = false
		}
		same := past.byName[a.key(r.Name)]
		memories := []*memory{same, past.byID[r.ID]}
		if same == nil || !slices.Equal(same.columns, r.folded) {
			memories = append(memories, alike[signature(r.folded)]...)
		}
		for i, m := range memories {
			if m != nil {
				r.recall(m, i == 1)
			}
		}
		if r.protected() {
			a.masked = append(a.masked, r)
		}
		a.filters = a.filters || len(r.filters) > 0
	}
}

func (r *relation) recall(m *memory, sameID bool) {
	if (m.closed || m.unlisted && r.allowed) && !r.denied {
		r.leak = "it was closed before the schema changed"
	}
	r.addFilters(m.filters...)
	for i, column := range r.Columns {
		mask, seen := m.masks[r.folded[i]]
		switch {
		case !seen && m.protected && r.masks[i] == engine.Clear:
			mask = engine.Hide
		case sameID && column.ID != "":
			mask = stricter(mask, m.masksByID[column.ID])
		case column.ID == "" && len(m.columns) == len(r.Columns):
			// Columns that have swapped names keep their places.
			mask = stricter(mask, m.masks[m.columns[i]])
		}
		r.masks[i] = stricter(r.masks[i], mask)
	}
}

// remember sets a.history, and warns of what a restart would open. restarted is
// the same rules applied without a past, which at start is a itself.
func (a *access) remember(past *history, restarted *access) {
	h := &history{known: map[engine.Name]bool{}, byName: map[engine.Name]*memory{}, byID: map[string]*memory{}}
	if past != nil {
		maps.Copy(h.known, past.known)
		for name, m := range past.byName {
			if m.protects() {
				h.byName[name] = m
			}
		}
	}
	h.onReplace = &history{known: h.known, byName: maps.Clone(h.byName), byID: map[string]*memory{}}
	for i, r := range a.relations {
		name, fresh := a.key(r.Name), restarted.relations[i]
		h.known[name] = h.known[name] || past == nil || r.allowed
		m := newMemory(r, h.byName[name])
		h.byName[name], h.onReplace.byName[name] = m, m.beyond(fresh)
		if r.ID != "" {
			// Under another name, a table that was never allowed could match the allow list.
			byID := *m
			byID.unlisted = !r.allowed && (h.known[name] || past.byID[r.ID] != nil && past.byID[r.ID].unlisted)
			h.byID[r.ID], h.onReplace.byID[r.ID] = &byID, h.onReplace.byName[name]
		}
		a.warnOfRestart(r, fresh)
	}
	a.history = h
}

func newMemory(r *relation, earlier *memory) *memory {
	m := &memory{
		columns: r.folded, masks: map[string]engine.Mask{}, masksByID: map[string]engine.Mask{},
		protected: r.protected(), closed: r.denied || r.leak != "", filters: r.filters,
	}
	if earlier != nil {
		m.protected = m.protected || earlier.protected
		for name, mask := range earlier.masks {
			if mask != engine.Clear { // a column that is gone may come back
				m.masks[name] = mask
			}
		}
	}
	for i, column := range r.Columns {
		m.masks[r.folded[i]] = r.masks[i]
		if r.masks[i] != engine.Clear {
			m.masksByID[column.ID] = r.masks[i]
		}
	}
	return m
}

// beyond returns the part of m that fresh, the same relation, does not have.
func (m *memory) beyond(fresh *relation) *memory {
	part := &memory{
		columns: m.columns, masks: maps.Clone(m.masks), masksByID: maps.Clone(m.masksByID),
		protected: m.protected, closed: m.closed && !fresh.denied && fresh.leak == "",
		filters: slices.DeleteFunc(slices.Clone(m.filters), func(f filter) bool { return slices.Contains(fresh.filters, f) }),
	}
	for i, column := range fresh.Columns {
		if m.masks[fresh.folded[i]] == fresh.masks[i] {
			part.masks[fresh.folded[i]] = engine.Clear
			delete(part.masksByID, column.ID)
		}
	}
	return part
}

func (a *access) warnOfRestart(r, fresh *relation) {
	const after = "after a change of the schema; a restart would"
	switch {
	case fresh.binding == nil:
		return
	case r.binding == nil:
		a.warn("%s stays closed %s open it", r, after)
		return
	case len(r.filters) > len(fresh.filters):
		a.warn("%s keeps a row filter %s lift it", r, after)
	}
	for i, column := range r.Columns {
		if r.masks[i] != fresh.masks[i] {
			a.warn("%s.%s stays %s %s leave it %s", r, column.Name, describeMask(r.masks[i]), after, describeMask(fresh.masks[i]))
		}
	}
}

func describeMask(m engine.Mask) string {
	words := map[engine.Mask]string{engine.Clear: "readable", engine.Hide: "hidden"}
	return cmp.Or(words[m], fmt.Sprintf("masked (%s)", m))
}
