package sqlwrite_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// This file generates schemas and their rows.

// A shape is a plan for a schema. What it leaves open is left to chance.
type shape struct {
	name string
	// keys have the numbers of a child table and of its parent.
	keys [][2]int
	// actions are those that the keys may have on a DELETE.
	actions []string
	// loose keys are nullable, and their first rows form a circle. rigid ones are
	// neither nullable nor deferrable.
	loose, rigid bool
	// shared makes each key a part of its table's primary key.
	shared bool
	// sound rows keep their constraints.
	sound  bool
	linked bool
}

var (
	chainKeys   = [][2]int{{1, 0}, {2, 1}, {3, 2}}
	diamondKeys = [][2]int{{1, 0}, {2, 0}, {3, 1}, {3, 2}}
	treeKeys    = [][2]int{{0, 0}, {1, 0}, {1, 1}}
	pairKeys    = [][2]int{{0, 1}, {1, 0}, {2, 0}}
	twiceKeys   = [][2]int{{1, 0}, {1, 0}, {2, 1}}
	ringKeys    = [][2]int{{1, 0}, {2, 1}, {0, 2}}

	takingActions = []string{"CASCADE", "RESTRICT", "NO ACTION"}
)

// The first shapes make sure of the cases that chance seldom brings.
var shapes = []shape{
	{name: "cascading-chain", keys: chainKeys, actions: []string{"CASCADE"}, shared: true, sound: true},
	{name: "linked-diamond", keys: diamondKeys, actions: takingActions, sound: true, linked: true},
	{name: "loose-trees", keys: treeKeys, actions: takingActions, loose: true, sound: true},
	{name: "loose-pair", keys: pairKeys, actions: takingActions, loose: true, sound: true},
	{name: "rigid-pair", keys: pairKeys, actions: takingActions, rigid: true},
	{name: "setting-diamond", keys: diamondKeys, actions: []string{"SET NULL", "SET DEFAULT"}},
	{name: "ring", keys: ringKeys},
	{name: "twice", keys: twiceKeys},
	{name: "trees", keys: treeKeys},
	{name: "chain", keys: chainKeys},
	{name: "diamond", keys: diamondKeys},
	{name: "pair", keys: pairKeys},
}

// What sets a table's column updated_at.
const (
	insertTrigger = "a trigger on insert"
	updateTrigger = "a trigger on update"
	bothTriggers  = "triggers on insert and update"
	onUpdateClock = "ON UPDATE CURRENT_TIMESTAMP"
)

const (
	rowsPerTable = 6
	// lostParent is what an orphan refers to.
	lostParent = "900"
	// badGrade breaks a check. MySQL cannot be made to skip one, so there the column
	// is an enum, and holds the empty value that a lenient session leaves.
	badGrade = "x"
)

var goodGrades = []string{"a", "b", "c"}

// A tuple is a row by its columns' names. NULL is "NULL".
type tuple map[string]string

// A snapshot has the rows of each table.
type snapshot map[*genTable][]tuple

type genTable struct {
	name string
	// primary is empty in a link table, which has no column code either.
	primary []string
	stamp   string
	keys    []*genKey
}

type genKey struct {
	child, parent       *genTable
	columns, referenced []string
	action, options     string
	nullable            bool
}

func (k *genKey) blocks() bool     { return k.action == "RESTRICT" || k.action == "NO ACTION" }
func (k *genKey) deferrable() bool { return strings.Contains(k.options, "DEFERRABLE") }

// ownColumns are those that the key does not share with its table's primary key.
func (k *genKey) ownColumns() []string {
	return slices.DeleteFunc(slices.Clone(k.columns), func(name string) bool { return slices.Contains(k.child.primary, name) })
}

// settable returns the columns besides the primary key and updated_at.
func (t *genTable) settable() []string {
	columns := []string{"n", "grade"}
	if len(t.primary) > 0 {
		columns = append(columns, "code")
	}
	for _, key := range t.keys {
		columns = append(columns, key.ownColumns()...)
	}
	return columns
}

func (t *genTable) columns() []string { return slices.Concat(t.primary, t.settable()) }

func (t *genTable) hasTrigger() bool { return t.stamp != "" && t.stamp != onUpdateClock }

// A genSchema is a generated schema for one engine.
type genSchema struct {
	*rand.Rand
	engine string
	shape  shape
	tables []*genTable
	keys   []*genKey
	// serial counts the values that were made to be new.
	serial int
}

func (g *genSchema) oneIn(n int) bool { return g.IntN(n) == 0 }
func (g *genSchema) isMySQL() bool    { return g.engine == "mysql" || g.engine == "mariadb" }

func generateSchema(r *rand.Rand, engine string, s shape) *genSchema {
	g := &genSchema{Rand: r, engine: engine, shape: s}
	for _, key := range s.keys {
		for len(g.tables) <= max(key[0], key[1]) {
			primary := []string{"id"}
			if s.shared || g.oneIn(3) {
				primary = []string{"part", "id"}
			}
			// The names' order is not the keys' order.
			g.addTable(fmt.Sprintf("%c%d", 'a'+g.IntN(26), len(g.tables)), primary)
		}
		g.addKey(g.tables[key[0]], g.tables[key[1]], s)
	}
	keyed := g.tables
	anyTable := func() *genTable { return keyed[g.IntN(len(keyed))] }
	if !s.sound && g.oneIn(3) {
		g.addKey(anyTable(), anyTable(), shape{})
	}
	if s.linked || g.oneIn(3) {
		link := g.addTable("links", nil)
		g.addKey(link, anyTable(), shape{actions: s.actions})
		g.addKey(link, anyTable(), shape{actions: s.actions})
	}
	return g
}

func (g *genSchema) addTable(name string, primary []string) *genTable {
	stamps := []string{"", "", insertTrigger, updateTrigger, bothTriggers}
	if g.isMySQL() {
		stamps = append(stamps, onUpdateClock, onUpdateClock)
	}
	t := &genTable{name: name, primary: primary, stamp: oneOf(g.Rand, stamps...)}
	g.tables = append(g.tables, t)
	return t
}

func (g *genSchema) addKey(child, parent *genTable, s shape) {
	k := &genKey{child: child, parent: parent, referenced: parent.primary}
	if s.actions == nil {
		s.actions = slices.Concat(takingActions, takingActions, []string{"CASCADE", "SET NULL", "SET NULL", "SET DEFAULT"})
	}
	k.action = oneOf(g.Rand, s.actions...)
	if k.action == "SET DEFAULT" && g.isMySQL() { // InnoDB has no such action
		k.action = "SET NULL"
	}
	if !s.shared && g.oneIn(4) {
		k.referenced = []string{"code"}
	}
	for _, name := range k.referenced {
		k.columns = append(k.columns, fmt.Sprintf("k%d_%s", len(g.keys), name))
	}
	sets := strings.HasPrefix(k.action, "SET")
	k.nullable = sets || s.loose || !s.rigid && g.oneIn(2)
	if k.nullable && g.oneIn(3) {
		k.options = " ON UPDATE CASCADE"
	}
	if !g.isMySQL() && !s.rigid {
		k.options += oneOf(g.Rand, "", "", " DEFERRABLE", " DEFERRABLE INITIALLY DEFERRED")
	}

	// As a line's key holds its order's, or every key holds the tenant.
	canShare := len(child.primary) == 2 && !sets && !s.loose && k.referenced[0] != "code"
	if canShare && (s.shared || g.oneIn(2)) {
		k.columns[0] = "part"
		k.nullable = k.nullable && len(k.columns) > 1
	}
	child.keys, g.keys = append(child.keys, k), append(g.keys, k)
}

func (g *genSchema) generateRows() snapshot {
	rows := snapshot{}
	for _, t := range g.tables {
		for i := range rowsPerTable {
			id, part := i+1, 1
			if len(t.primary) == 2 {
				id, part = 1+i/2, 1+i%2
			}
			row := g.newRow(fmt.Sprint(id), fmt.Sprint(part))
			if i > 1 && g.oneIn(5) {
				row["code"] = "NULL"
			}
			rows[t] = append(rows[t], row)
		}
	}
	for _, key := range g.keys {
		for _, row := range rows[key.child] {
			g.refer(row, key, rows)
		}
		if g.shape.loose {
			key.closeCircle(rows)
		}
	}
	if !g.shape.sound {
		for range 1 + g.IntN(3) {
			t := g.tables[g.IntN(len(g.tables))]
			g.damage(t, rows[t][g.IntN(rowsPerTable)])
		}
	}
	for _, t := range g.tables {
		if len(t.primary) == 0 {
			rows[t] = append(rows[t], rows[t][0], rows[t][0], rows[t][1])
		}
	}
	return rows
}

// closeCircle has the first row refer to the parent's second, and the second to its first.
func (k *genKey) closeCircle(rows snapshot) {
	for i := range 2 {
		for j, name := range k.columns {
			if slices.Contains(k.ownColumns(), name) {
				rows[k.child][i][name] = rows[k.parent][1-i][k.referenced[j]]
			}
		}
	}
}

func (g *genSchema) fresh() string {
	g.serial++
	return fmt.Sprint(100 + g.serial)
}

func (g *genSchema) newRow(id, part string) tuple {
	return tuple{"id": id, "part": part, "code": "c" + g.fresh(), "n": fmt.Sprint(g.IntN(4)), "grade": oneOf(g.Rand, goodGrades...)}
}

// refer points a row's key at one of the rows, or at none.
func (g *genSchema) refer(row tuple, key *genKey, rows snapshot) {
	parents := slices.DeleteFunc(slices.Clone(rows[key.parent]), func(parent tuple) bool { return parent[key.referenced[0]] == "NULL" })
	if len(parents) == 0 {
		parents = []tuple{g.newRow(g.fresh(), "1")}
	}
	parent := parents[g.IntN(len(parents))]
	own := key.ownColumns()
	for i, name := range key.columns {
		if slices.Contains(own, name) {
			row[name] = parent[key.referenced[i]]
		}
	}
	// SQLite compares bytes to tell whether a row refers to itself.
	heedsCase := g.engine == "postgres" || g.engine == "sqlite" && key.child == key.parent
	ignoresCase := key.referenced[0] == "code" && !heedsCase
	if ignoresCase && g.oneIn(4) {
		row[own[0]] = strings.ToUpper(row[own[0]])
	}
	if key.nullable && g.oneIn(3) {
		for _, name := range own[g.IntN(len(own)):] {
			row[name] = "NULL"
		}
	}
}

// damage makes a row an orphan, or has it break its check.
func (g *genSchema) damage(t *genTable, row tuple) {
	if len(t.keys) > 0 && !g.oneIn(3) {
		if own := t.keys[g.IntN(len(t.keys))].ownColumns(); len(own) > 0 {
			row[own[len(own)-1]] = lostParent
			return
		}
	}
	row["grade"] = badGrade
}
