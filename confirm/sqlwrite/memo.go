package sqlwrite

import (
	"context"
	"encoding/json"
	"maps"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
)

// A memo is what a preview leaves for the next one of the same call. Without it,
// now() would differ each time, and no approval would hold. Losing one is safe: the
// person is asked again.
type memo struct {
	// Basis is the digest of the statement and the rules.
	Basis string `json:"basis"`
	// Selection is the digest of the rows, and Values that of their new values.
	Selection string `json:"selection"`
	Values    string `json:"values"`
	// Computed holds each row's values that are more than a literal or a claim.
	Computed [][]value `json:"computed,omitempty"`
	// Failed says why the rehearsal of this write's undo has failed, which no preview can foresee.
	Failed string `json:"failed,omitempty"`
}

// computedPlaces returns the values of row i that may differ from one preview to the next.
func (d *draft) computedPlaces(i int) (places []*value) {
	if len(d.cells) == 0 {
		return nil
	}
	// On PostgreSQL even a literal can be 'now'.
	for j, c := range d.cells[min(i, len(d.cells)-1)] {
		if c.selected() && (!c.literal || d.db.is("postgres")) {
			places = append(places, &d.rows[i].values[j])
		}
	}
	return places
}

// selection and fixedValues identify the rows that the statement names, and their new values.
func (d *draft) selection() string { return (&change{parts: []*part{d.part}}).selection() }

func (d *draft) fixedValues() string { return (&change{parts: []*part{d.part}}).fixedValues() }

func (d *draft) memo() *memo {
	m := &memo{Selection: d.selection(), Values: d.fixedValues()}
	if d.earlier != nil && d.earlier.Selection == m.Selection {
		m.Failed = d.earlier.Failed
	}
	for i := range d.rows {
		var values []value
		for _, place := range d.computedPlaces(i) {
			values = append(values, *place)
		}
		m.Computed = append(m.Computed, values)
	}
	return m
}

// keepEarlierValues applies the earlier preview's, if its rows are still the same.
func (d *draft) keepEarlierValues() {
	if d.earlier == nil || d.earlier.Selection != d.selection() || len(d.earlier.Computed) != len(d.rows) {
		return
	}
	for i, values := range d.earlier.Computed {
		if places := d.computedPlaces(i); len(places) == len(values) {
			for j, place := range places {
				*place = values[j]
			}
		}
	}
}

// A memoSlot is where one call's memo is kept: beside the tickets, so that replicas
// share it.
type memoSlot struct {
	writer      *Writer
	store       confirm.Store
	caller, key string
	ttl         time.Duration
}

// locate points the slot at a call, whether or not that carries an answer.
func (s *memoSlot) locate(call *guard.Call) {
	arguments := maps.Clone(call.Arguments)
	delete(arguments, "confirm")
	encoded, _ := json.Marshal(arguments) // they were JSON
	s.caller, s.key = call.Caller, digest("sqlwrite", call.Tool.Name, string(encoded))
}

// recall returns nil if there is no memo.
func (s *memoSlot) recall(ctx context.Context) (*memo, error) {
	s.writer.recalling.Lock()
	defer s.writer.recalling.Unlock()
	stored, ok, err := s.store.Take(ctx, s.caller, s.key)
	if err != nil || !ok {
		return nil, err
	}
	m := &memo{}
	if json.Unmarshal(stored, m) != nil {
		return nil, nil // as if it had been lost
	}
	return m, s.store.Put(ctx, s.caller, s.key, stored, s.ttl)
}

func (s *memoSlot) keep(ctx context.Context, m *memo) error {
	stored, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return s.store.Put(ctx, s.caller, s.key, stored, s.ttl)
}

// forget lets the next such call compute its values anew.
func (s *memoSlot) forget(ctx context.Context) {
	if s.key == "" {
		return
	}
	s.writer.recalling.Lock()
	defer s.writer.recalling.Unlock()
	_, _, _ = s.store.Take(context.WithoutCancel(ctx), s.caller, s.key) // it expires in any case
}
