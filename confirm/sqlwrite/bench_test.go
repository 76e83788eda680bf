package sqlwrite_test

import (
	"fmt"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/benchpair"
)

// BenchmarkRows has 1,000 rows as its subject and 100 as its baseline. The work is
// a write with its two previews, and then its undo.
func BenchmarkRows(b *testing.B) {
	for _, engine := range engines {
		for _, write := range [][2]string{{"update", "UPDATE many SET n = id"}, {"delete", "DELETE FROM many"}} {
			b.Run(engine+"/"+write[0], func(b *testing.B) {
				d := newDatabase(b, engine)
				d.fill(2000)
				c := d.client(plainSetup(map[string]string{"many": "n"}))
				rows := func(count int) func() {
					return func() { c.undo(c.write(fmt.Sprint(write[1], " WHERE id <= ", count), count)) }
				}
				benchpair.Compare(b, rows(1000), rows(100))
			})
		}
	}
}
