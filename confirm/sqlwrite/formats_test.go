package sqlwrite_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
)

// fromSample returns a database that holds a stored journal, and that journal's writes, newest first.
func fromSample(t *testing.T, file string, s setup) (*client, []written) {
	sample, err := os.ReadFile("testdata/" + file)
	must(t, err)
	d := newDatabase(t, "sqlite")
	d.exec("DROP TABLE mcpguard_undo")
	_, err = d.admin.Exec(string(sample))
	must(t, err)
	s.claims = map[string]any{"tenant": "7"}
	c := d.client(s)
	var list struct{ Writes []written }
	must(t, json.Unmarshal([]byte(c.OK("list_writes", `{}`)), &list))
	return c, list.Writes
}

func TestJournalOfFormat1Opens(t *testing.T) {
	c, writes := fromSample(t, "journal-1.sql", plainSetup(map[string]string{"things": "id v"}))
	for _, w := range writes {
		c.undo(w.ID)
	}
	c.want("SELECT id, typeof(v), hex(v) FROM things ORDER BY id", "1,text,5A6FC3AB; 2,integer,39303037313939323534373430393933; 3,real,302E31; 4,blob,00FF; 5,null,; 6,text,FF")

	c.exec("UPDATE mcpguard_undo SET undo_id = NULL, format_version = 3 WHERE operation = 'update'; UPDATE mcpguard_undo SET undo_id = NULL, content = '{}' WHERE operation = 'delete'")
	c.undoRefused(writes[1].ID, "format 3")
	c.undoRefused(writes[2].ID, "damaged")
}

func TestAnEntryOfFormat1IsRestoredInParts(t *testing.T) {
	c, writes := fromSample(t, "journal-1.sql", plainSetup(map[string]string{"things": "id v"}))
	c.exec("ALTER TABLE things ADD COLUMN more DEFAULT 'new'; INSERT INTO things VALUES (3, 'other', NULL)")
	c.undo(writes[1].ID)
	count, skipped, err := c.writer.UndoSkippingConflicts(t.Context(), writes[2].ID, "olga")
	if err != nil || count != 4 || len(skipped) != 1 {
		t.Fatalf("%d rows were restored, and these skipped: %q, %v", count, skipped, err)
	}
	c.exec("DELETE FROM things WHERE id = 3")
	_, err = c.writer.Undo(t.Context(), writes[2].ID, "olga")
	must(t, err)
	c.want("SELECT id, v, more FROM things WHERE id < 4 ORDER BY id", "1,Zoë,new; 2,9007199254740993,new; 3,0.1,new")
}

func TestJournalOfFormat2Opens(t *testing.T) {
	s := plainSetup(map[string]string{"users": "id name", "posts": "author", "likes": "post"})
	s.access.RowFilters = map[string]string{"users": "tenant = :tenant", "posts": "owner IN (SELECT id FROM users WHERE tenant = :tenant)"}
	s.access.SharedTables = []string{"likes"}
	c, writes := fromSample(t, "journal-2.sql", s.edit("users", setSampleTenant))
	if len(writes) != 3 {
		t.Fatalf("the writes are %v", writes)
	}
	for _, w := range writes {
		c.undo(w.ID)
	}
	c.want("SELECT id, tenant, name, pinned FROM users", "1,7,Zoë,1; 2,7,Max,NULL")
	c.want("SELECT id, owner, author FROM posts", "1,1,1; 2,2,1")
	c.want("SELECT post FROM likes", "1; 1")
}

func setSampleTenant(t *sqlwrite.Table) { t.Set = map[string]string{"tenant": ":tenant"} }
