package sqlwrite_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

var propertySchemas = flag.Int("schemas", 8, "how many schemas to generate on each engine, at least")

const (
	writesPerSchema = 12
	// mostExtraSchemas bounds the search for a kind of case that has not come up yet.
	mostExtraSchemas = 40
	// candidates is how many writes are generated in that search for each one that is sent.
	candidates = 100
	// deepestStack is how many writes may wait for their undo.
	deepestStack = 4
)

var groundWords = map[ground]*regexp.Regexp{
	notUndoable:  regexp.MustCompile(`could not be undone`),
	inACircle:    regexp.MustCompile(`in a circle`),
	setsDefault:  regexp.MustCompile(`set to a default`),
	noPrimaryKey: regexp.MustCompile(`no primary key`),
	dependedOn:   regexp.MustCompile(`would block|Other rows depend|a column that would change`),
	noParent:     regexp.MustCompile(`A foreign key .*name a row`),
	notUnique:    regexp.MustCompile(`A value must be unique`),
	failsCheck:   regexp.MustCompile(`A check|A value does not fit|A value is too long`),
}

const (
	plainCascade   = "a cascade without with_dependents"
	enginesCascade = "a cascade that the engine ran too"
)

// casesOn lists what must have come up: as a ground of a refusal, or in a write that
// committed and was undone.
func casesOn(engine string) []string {
	cases := []string{
		string(notUndoable), string(noPrimaryKey), string(dependedOn), string(noParent), string(notUnique), string(failsCheck),
		"ON DELETE CASCADE", "ON DELETE RESTRICT", "ON DELETE NO ACTION", "a row set to NULL",
		"a composite key", "a key to a unique column", "a key in the primary key", "a self-reference",
		"a chain of three tables", "a row that is reached twice", "equal rows of a link table",
		"a circle of rows in a table", "a circle of rows across tables",
		"insert under " + bothTriggers, "update under " + updateTrigger, "delete under " + insertTrigger, "delete under " + bothTriggers,
		plainCascade, enginesCascade, "a DELETE that needs with_dependents", "a full stack",
	}
	if engine != "sqlite" {
		cases = append(cases, string(inACircle))
	}
	if engine == "mysql" || engine == "mariadb" {
		return append(cases, "update under "+onUpdateClock, "delete under "+onUpdateClock)
	}
	return append(cases, string(setsDefault), "a deferrable key")
}

func missingCases(engine string, seen map[string]int) []string {
	return slices.DeleteFunc(casesOn(engine), func(name string) bool { return seen[name] > 0 })
}

func TestWritesToGeneratedSchemasEqualTheEnginesOwnAndUndo(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		seen := map[string]int{}
		for i := range *propertySchemas + mostExtraSchemas {
			if i >= *propertySchemas && (t.Failed() || len(missingCases(d.Engine, seen)) == 0) {
				break
			}
			s := shapes[i%len(shapes)]
			t.Run(fmt.Sprint(i, "-", s.name), func(t *testing.T) {
				g := generateSchema(rand.New(rand.NewPCG(*propertySeed, uint64(i))), d.Engine, s)
				startTrial(newDatabase(t, d.Engine), g, seen).run()
			})
		}
		if missing := missingCases(d.Engine, seen); !t.Failed() && len(missing) > 0 {
			t.Errorf("these cases never came up: %q", missing)
		}
	})
}

// A trial is a series of writes to one schema.
type trial struct {
	*client
	schema *genSchema
	// rows are those in the database now.
	rows  snapshot
	stack []undoable
	seen  map[string]int
	// history has the SQL that leads to a failure.
	history []string
}

type undoable struct {
	written
	before snapshot
}

func startTrial(d *database, g *genSchema, seen map[string]int) *trial {
	script := d.spell(g.script(g.generateRows()))
	d.create(script)
	s := plainSetup(nil)
	for _, t := range g.tables {
		s.rules.Tables[t.name] = sqlwrite.Table{Allow: everything, Columns: t.columns(), AllowTriggers: t.hasTrigger()}
	}
	return &trial{client: d.client(s), schema: g, rows: g.read(d, d.admin), seen: seen, history: []string{script}}
}

func (r *trial) run() {
	for range writesPerSchema {
		w := r.chooseWrite()
		if !r.attempt(w) {
			continue
		}
		// Each write is undone at once, and some are then made again to stay a while.
		r.unwind(1)
		if r.schema.oneIn(2) {
			r.attempt(w)
		}
		if len(r.stack) == deepestStack {
			r.unwind(deepestStack)
			r.seen["a full stack"]++
		}
	}
	r.unwind(len(r.stack))
}

// chooseWrite prefers one that, by the model, is a case which has not come up yet.
func (r *trial) chooseWrite() (w genWrite) {
	missing := missingCases(r.Engine, r.seen)
	for range candidates {
		w = r.schema.generateWrite(r.rows)
		isMissing := func(name string) bool { return slices.Contains(missing, name) }
		if len(missing) == 0 || slices.ContainsFunc(r.schema.foresee(w, r.rows).cases(), isMissing) {
			break
		}
	}
	return w
}

func (r *trial) failf(format string, args ...any) {
	r.Helper()
	r.Fatalf("with -seed %d: %s\n\n%s\n%s", *propertySeed, fmt.Sprintf(format, args...), strings.Join(r.history, ";\n"), r.log.String())
}

// attempt sends a write, and holds its outcome against the model and the engine.
func (r *trial) attempt(w genWrite) (committed bool) {
	before, f := r.rows, r.schema.foresee(w, r.rows)
	journal := r.journalIDs()
	var result *mcp.CallToolResult
	if w.withDependents {
		r.history = append(r.history, w.sql()+" /* with dependents */")
		result = r.tryWithDependents(w.sql())
	} else {
		r.history = append(r.history, w.sql())
		r.consultEngine(w, f)
		result = r.try(w.sql())
	}
	r.rows = r.schema.read(r.database, r.admin)

	if result.IsError {
		r.compare("a refused write", r.rows, before, func(*genTable) bool { return true })
		if r.journalIDs() != journal {
			r.failf("a refused write is in the journal")
		}
		r.judgeRefusal(result, w, f)
		r.history = r.history[:len(r.history)-1]
		return false
	}
	if len(f.binding) > 0 {
		r.failf("the write committed, although %q", f.binding)
	}
	r.compare("the write", r.rows, f.after, noStamps)
	answer := r.succeeded(w.sql(), result)
	if answer.RowCount != f.rowCount || len(r.questions) != 1 {
		r.failf("row_count is %d after the questions %q, want %d after one", answer.RowCount, r.questions, f.rowCount)
	}
	r.stack = append(r.stack, undoable{answer, before})
	for _, feature := range f.features {
		r.seen[feature]++
	}
	return true
}

func (r *trial) journalIDs() string {
	return r.read(r.admin, "SELECT id, undo_id FROM mcpguard_undo ORDER BY id")
}

// consultEngine runs the statement itself and rolls it back. The engine must agree
// with the model, and decides where that cannot.
func (r *trial) consultEngine(w genWrite, f *forecast) {
	tx, err := r.admin.Begin()
	must(r, err)
	defer func() { must(r, tx.Rollback()) }()
	_, err = tx.Exec(w.sql() + r.spell("{|; SET CONSTRAINTS ALL IMMEDIATE|}"))
	if err != nil {
		f.possible = append(f.possible, f.ifEngineRefuses...)
		if len(f.binding)+len(f.possible) == 0 {
			r.failf("the model sees nothing wrong, and the engine says: %v", err)
		}
		return
	}
	own := r.schema.read(r.database, tx)
	switch {
	case r.schema.hasNewOrphans(r.rows, own):
		// SQLite checks a deferred key only in a commit. MySQL 9.6 breaks off a cascade
		// that comes back to a table, and a write must not do the same.
		if r.Engine != "mysql" && len(f.binding) == 0 {
			r.failf("the model sees nothing wrong, and the engine leaves orphans")
		}
	case w.op == sqlwrite.Delete && slices.Contains(f.binding, dependedOn):
		r.failf("the model sees rows that depend on these, and the engine none")
	case len(f.binding) == 0:
		r.compare("the engine's own write", own, f.after, noStamps)
		if slices.Contains(f.features, plainCascade) {
			r.seen[enginesCascade]++
		}
	}
}

// judgeRefusal requires a ground, and that each one which is named is true.
func (r *trial) judgeRefusal(result *mcp.CallToolResult, w genWrite, f *forecast) {
	message, grounds := mcptest.Text(result), slices.Concat(f.binding, f.possible)
	if w.op == sqlwrite.Delete && slices.Contains(f.binding, dependedOn) {
		// It may also name what would stop the DELETE with its dependents.
		w.withDependents = true
		further := r.schema.foresee(w, r.rows)
		grounds = slices.Concat(grounds, further.binding, further.possible)
	}
	var named []ground
	for ground, words := range groundWords {
		if words.MatchString(message) {
			named = append(named, ground)
			r.seen[string(ground)]++
		}
	}
	namesFalse := slices.ContainsFunc(named, func(g ground) bool { return !slices.Contains(grounds, g) })
	if guard.RefusalOf(result) == nil || len(named) == 0 || namesFalse {
		r.failf("the true grounds are %q, but the answer is: %s", slices.Compact(grounds), message)
	}
}

// unwind undoes the newest writes.
func (r *trial) unwind(count int) {
	for range count {
		last := r.stack[len(r.stack)-1]
		way := oneOf(r.schema.Rand, "undo_write", "undo_write", "Undo", "UndoSkippingConflicts", "UndoSQL")
		r.stack, r.history = r.stack[:len(r.stack)-1], append(r.history, "/* undo the newest by "+way+" */")
		if err := r.takeBack(last.written, way); err != nil {
			r.failf("%s fails: %v", way, err)
		}
		r.rows = r.schema.read(r.database, r.admin)
		r.compare(way, r.rows, last.before, func(t *genTable) bool { return !t.hasTrigger() })
	}
}

func (r *trial) takeBack(w written, way string) (err error) {
	var rowCount int
	var skipped []string
	switch way {
	case "Undo":
		rowCount, err = r.writer.Undo(r.Context(), w.ID, "operator")
	case "UndoSkippingConflicts":
		rowCount, skipped, err = r.writer.UndoSkippingConflicts(r.Context(), w.ID, "operator")
	case "UndoSQL":
		return r.runUndoSQL(w.ID)
	default:
		result := r.call("undo_write", map[string]string{"id": w.ID})
		if result.IsError {
			return errors.New(mcptest.Text(result))
		}
		rowCount = r.succeeded("the undo", result).RowCount
	}
	if err == nil && (rowCount != w.RowCount || len(skipped) > 0) {
		return fmt.Errorf("it has %d of the write's %d rows, and skipped %q", rowCount, w.RowCount, skipped)
	}
	return err
}

func (r *trial) runUndoSQL(id string) error {
	script, err := r.writer.UndoSQL(r.Context(), id)
	if err != nil {
		return err
	}
	if strings.Contains(script, "-- Conflict") {
		return fmt.Errorf("nothing has changed, but it prints:\n%s", script)
	}
	if _, err := r.admin.Exec(script + r.spell("{||SET sql_mode = DEFAULT}")); err != nil {
		return fmt.Errorf("%w in:\n%s", err, script)
	}
	return nil
}

func noStamps(*genTable) bool { return false }

// compare takes in the column updated_at only of the tables that withStamp chooses.
func (r *trial) compare(what string, got, want snapshot, withStamp func(*genTable) bool) {
	r.Helper()
	text := func(rows snapshot) string {
		var lines []string
		for _, t := range r.schema.tables {
			columns := t.columns()
			if withStamp(t) {
				columns = append(columns, "updated_at")
			}
			copies := map[string]int{}
			for _, row := range rows[t] {
				values := row.values(columns)
				copies[values]++
				lines = append(lines, fmt.Sprintf("%s: %s (copy %d)", t.name, values, copies[values]))
			}
		}
		slices.Sort(lines)
		return strings.Join(lines, "\n")
	}
	if text(got) != text(want) {
		r.failf("after %s:\n%s", what, difference(text(got), text(want)))
	}
}
