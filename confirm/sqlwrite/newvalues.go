package sqlwrite

import (
	"context"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// convertValues makes each new value what its column would hold, so that the person
// sees 1.24 where the statement says 1.235.
func (d *draft) convertValues(s *session) error {
	for i, c := range d.set {
		places := make([]*value, len(d.rows))
		for j, r := range d.rows {
			places[j] = &r.values[i]
		}
		err := s.convertInPlace(c, places)
		if kind := s.faults.WriteFault(err).Kind; kind == engine.ValueFault || kind == engine.CheckFault {
			return errBadValue(c)
		} else if err != nil {
			return err
		}
		for _, v := range places {
			switch isZero := *v == (value{integer, "0"}) && !s.is("sqlite"); {
			case d.part.op == Insert && c.numbered && (v.kind == null || isZero):
				*v = value{kind: byDefault}
			case v.kind == null && c.notNull:
				return refuse(readonly.CodeDatabase, "The column %s cannot be NULL.", c.name)
			}
		}
	}
	if d.part.op != Insert || !s.is("mysql") {
		return nil
	}
	// MySQL has no RETURNING, and reports only a key that it has counted up.
	for _, c := range d.key {
		i := slices.Index(d.set, c)
		if !c.numbered && (i < 0 || slices.ContainsFunc(d.rows, func(r *row) bool { return !r.values[i].given() })) {
			return refuse(readonly.CodePolicy, "The key column %s needs a value here, since the database does not report its default.", c.name)
		}
	}
	return nil
}

// convertInPlace converts each distinct value once.
func (s *session) convertInPlace(c *column, places []*value) error {
	var distinct []value
	index := map[value]int{}
	for _, v := range places {
		if _, ok := index[*v]; !ok && v.given() {
			index[*v], distinct = len(distinct), append(distinct, *v)
		}
	}
	converted, err := s.convert(s, c, distinct)
	if err != nil {
		return err
	}
	for _, v := range places {
		if v.given() {
			*v = converted[index[*v]]
		}
	}
	return nil
}

// spendOnMasked charges for the values of masked columns as for lookups: through a
// unique key or a check, each can confirm a guess.
func (d *draft) spendOnMasked(ctx context.Context) error {
	total := 0
	for i, c := range d.set {
		if d.maskOn(c) == engine.Clear || !containsFold(d.target.rules.Columns, c.name) {
			continue
		}
		distinct := map[value]bool{}
		for _, r := range d.rows {
			distinct[r.values[i]] = true
		}
		total += len(distinct)
		d.noteLookups(d.String()+"."+c.name, len(distinct))
	}
	if total == 0 || d.earlier != nil && d.earlier.Values == d.fixedValues() {
		return nil
	}
	return d.view.SpendLookups(ctx, total)
}
