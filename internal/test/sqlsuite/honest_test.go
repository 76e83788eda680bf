package sqlsuite

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const warehouse = `
	CREATE TABLE nation (id integer PRIMARY KEY, name varchar(20), region varchar(20), parent_id integer);
	CREATE TABLE customer (id integer PRIMARY KEY, name varchar(30), nation_id integer, segment varchar(10), balance decimal(10,2), profile text);
	CREATE TABLE part (id integer PRIMARY KEY, name varchar(30), brand varchar(10), size integer, price decimal(10,2));
	CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer, status char(1), placed date, updated timestamp NULL, note varchar(40));
	CREATE TABLE item (order_id integer, line integer, part_id integer, quantity integer, discount decimal(3,2), shipped date,
		PRIMARY KEY (order_id, line));
	CREATE TABLE "School Meals" ("School Code" varchar(9), "Free Meals (K-12)" integer, "Eligible %" double precision, "order" integer);
	INSERT INTO "School Meals" VALUES ('01', 120, 0.5, 2), ('02', NULL, 0.25, 1), ('03', 45, 0.125, 3);
	INSERT INTO nation VALUES (1, 'Kenya', 'Africa', NULL), (2, 'Peru', 'America', 1), (3, 'Canada', 'America', 1),
		(4, 'Japan', 'Asia', 2), (5, 'Côte d''Ivoire', 'Africa', 4)`

func (e target) newWarehouse(t *testing.T) database {
	random := rand.New(rand.NewPCG(3, 4))
	upTo := func(n int) int { return 1 + random.IntN(n) }
	oneOf := func(words ...string) string { return words[random.IntN(len(words))] }
	day := func() string { return time.Date(2022, 1, upTo(900), 0, 0, 0, 0, time.UTC).Format(time.DateOnly) }
	insert := func(table string, count int, row func(id int) string) string {
		rows := make([]string, count)
		for i := range rows {
			rows[i] = "(" + row(i+1) + ")"
		}
		return "INSERT INTO " + table + " VALUES " + strings.Join(rows, ", ")
	}
	return e.newDatabase(t, e.quoted(warehouse),
		insert("customer", 12, func(id int) string {
			return fmt.Sprintf(`%d, 'Customer %[1]d', %d, '%s', %d.50, '{"age": %d, "tags": ["a", "b%[1]d"]}'`,
				id, upTo(5), oneOf("retail", "trade", "public"), upTo(900)-100, 20+upTo(40))
		}),
		insert("part", 10, func(id int) string {
			return fmt.Sprintf("%d, '%s %s', 'Brand#%d', %d, %d.25", id, oneOf("green", "steel", "large"), oneOf("bolt", "pipe"), upTo(3), upTo(20), upTo(99))
		}),
		insert("orders", 30, func(id int) string {
			return fmt.Sprintf("%d, %d, '%s', '%s', '%s 10:30:00', %s", id, upTo(10), oneOf("O", "F", "P"), day(), day(), oneOf("NULL", "'rush, special request'", "'gift'"))
		}),
		insert("item", 90, func(id int) string {
			return fmt.Sprintf("%d, %d, %d, %d, 0.%s, '%s'", (id+2)/3, id%3, upTo(10), upTo(40), oneOf("00", "25", "50"), day())
		}),
		e.pick(byEngine{pg: "CREATE TYPE address AS (street text, city text); ALTER TABLE customer ADD home address DEFAULT ('High St', 'Lima')"}))
}

// quoted turns double quotes into the engine's own.
func (e target) quoted(text string) string {
	if e.is(mysqls) {
		return strings.ReplaceAll(text, `"`, "`")
	}
	return text
}

// queriesIn reads a file with one query a line.
func queriesIn(tb testing.TB, name string) (queries []string) {
	text, err := os.ReadFile(filepath.Join("testdata", name+".sql"))
	if err != nil {
		tb.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "--") {
			queries = append(queries, line)
		}
	}
	return queries
}

var needsPostgres14 = regexp.MustCompile(`date_bin|GROUP BY DISTINCT|SEARCH DEPTH|\)\['tags'\]`)

func TestHonestQueriesAnswerAsOnADirectConnection(t *testing.T) {
	var rejected sync.Map // by one of MariaDB and MySQL
	on(t, all, func(t *testing.T, e target) {
		e.settleTies(t)
		d := e.newWarehouse(t)
		d.Admin.SetMaxIdleConns(1)
		readers := d.plainAndRewriting(t, map[string][]string{d.schema: {"nation", "customer", "part", "orders", "item", "School Meals"}})
		queries := queriesIn(t, e.dialect)
		for _, query := range queriesIn(t, "common") {
			queries = append(queries, e.quoted(query))
		}
		if e.is(pg) && d.value(t, "SELECT current_setting('server_version_num')::int < 140000") == "true" {
			queries = slices.DeleteFunc(queries, needsPostgres14.MatchString)
		}
		accepted := 0
		for _, query := range queries {
			if _, err := readAll(t.Context(), d.Admin, d.expand(query)); err != nil {
				if _, both := rejected.LoadOrStore(query, true); both || !e.is(mysqls) {
					t.Errorf("the engine itself rejects %s: %v", query, err)
				}
				continue
			}
			accepted++
			if err := d.answersAsDirect(t, readers, query); err != nil {
				t.Errorf("%s\n%v", query, err)
			}
		}
		t.Logf("the engine accepts %d of %d queries", accepted, len(queries))
	})
}

// On a direct connection this query crashes MariaDB 10.11.
func TestWindowOverADerivedTable(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		const query = "SELECT lag(id) OVER (ORDER BY o.id) FROM (SELECT id FROM orders) o WHERE ';' <> '' ORDER BY id"
		r := e.shopReader(t)
		r.expect(t, check{all, query, "[[null],[1],[2]]"})
		if _, err := r.Explain(t.Context(), query); err != nil {
			t.Error(err)
		}
	})
}
