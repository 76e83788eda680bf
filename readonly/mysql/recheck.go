package mysql

import (
	"sync"
	"sync/atomic"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// maxRechecks is how many definitions a reload of the catalog reads on suspicion
// alone. Reading 5,000 takes seconds. Only a test changes it.
var maxRechecks uint64 = 500

// rechecks chooses the known relations whose definition a reload reads again: those
// that a query found changed, and the others in turn. No answer rests on this
// choice, since every query checks the definitions of what it reads.
type rechecks struct {
	changed sync.Map // of *engine.Relation
	next    atomic.Uint64
}

// compare returns engine.ErrStale unless the relations still have their versions.
func (c *rechecks) compare(relations []*engine.Relation, versions []string) (err error) {
	for i, r := range relations {
		if r.Version != versions[i] {
			c.changed.Store(r, true)
			err = engine.ErrStale
		}
	}
	return err
}

// spared returns the relations of previous that this reload takes on trust.
func (c *rechecks) spared(previous *engine.Catalog) map[engine.Name]*engine.Relation {
	spared := map[engine.Name]*engine.Relation{}
	if previous == nil {
		return spared
	}
	total, end := uint64(len(previous.Relations)), c.next.Add(maxRechecks)
	for i := range total {
		r := previous.Relations[(end-maxRechecks+i)%total]
		if _, changed := c.changed.LoadAndDelete(r); !changed && i >= maxRechecks {
			spared[r.Name] = r
		}
	}
	return spared
}
