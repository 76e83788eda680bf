package sqlwrite_test

import (
	"strings"
	"testing"
)

func TestRowsThatNoKeyTellsFromOthers(t *testing.T) {
	for _, c := range []struct{ name, engine, tables string }{
		{"a key on one partition", "postgres", `CREATE TABLE uses (code text, year int) PARTITION BY LIST (year);
			CREATE TABLE old PARTITION OF uses FOR VALUES IN (1); CREATE TABLE recent PARTITION OF uses FOR VALUES IN (2);
			ALTER TABLE old ADD FOREIGN KEY (code) REFERENCES codes; INSERT INTO uses VALUES ('a', 1), ('a', 2), ('b', 1)`},
		{"a collation", "sqlite", "CREATE TABLE uses (code text COLLATE NOCASE REFERENCES codes); INSERT INTO uses VALUES ('a'), ('A'), ('b')"},
		{"NULL as a key", "sqlite", "CREATE TABLE uses (id text PRIMARY KEY, code text REFERENCES codes); INSERT INTO uses VALUES (NULL, 'a'), (NULL, 'A'), ('1', 'b')"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := newDatabase(t, c.engine)
			d.create("CREATE TABLE codes (code text PRIMARY KEY); INSERT INTO codes VALUES ('a'), ('A'), ('b'); " + c.tables)
			client, start := d.client(plainSetup(map[string]string{"codes": "code", "uses": "code"})), d.dump(d.admin)
			client.refusedWithDependents("DELETE FROM codes WHERE code = 'a'", "no primary key that tells them from others")
			client.undo(client.writeWithDependents("DELETE FROM codes WHERE code = 'b'", 2))
			d.wantDump(start)
		})
	}
}

func TestRowsWithoutAKeyComeBackTogether(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(`CREATE TABLE posts (id int PRIMARY KEY); INSERT INTO posts VALUES (1), (2);
			CREATE TABLE tags (post int, tag varchar(9) UNIQUE, FOREIGN KEY (post) REFERENCES posts (id)); INSERT INTO tags VALUES (1, 'a'), (1, 'b')` + strings.Repeat(", (1, NULL)", 300))
		c := d.client(plainSetup(map[string]string{"posts": "id", "tags": "tag"}))
		id := c.writeWithDependents("DELETE FROM posts WHERE id = 1", 303)
		d.exec("INSERT INTO tags VALUES (2, 'b')")
		_, _, err := c.writer.UndoSkippingConflicts(t.Context(), id, "olga")
		must(t, err)
		d.exec("DELETE FROM tags WHERE post = 2; ALTER TABLE tags ADD origin int REFERENCES posts (id)")
		_, err = c.writer.Undo(t.Context(), id, "olga")
		must(t, err)
		d.want("SELECT post, count(*), count(tag) FROM tags GROUP BY post", "1,302,2")
	})
}
