package sqlwrite_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/sakila"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

// branchSQL adds a country with a store that can go: its manager works at another.
const branchSQL = `
INSERT INTO country (country_id, country, last_update) VALUES (500, 'Norway', '2022-02-01');
INSERT INTO city (city_id, city, country_id, last_update) VALUES (500, 'Bergen', 500, '2022-02-01');
INSERT INTO address (address_id, address, district, city_id, phone, last_update) VALUES (500, '1 Quay', 'West', 500, '555', '2022-02-01');
INSERT INTO store (store_id, manager_staff_id, address_id, last_update) VALUES (500, 4, 500, '2022-02-01');
INSERT INTO staff (staff_id, first_name, last_name, address_id, store_id, username, picture, last_update)
	VALUES (500, 'Åse', 'Berg', 500, 500, 'ase', {x'00ff27'|'\x00ff27'|x'00ff27'}, '2022-02-01');
UPDATE customer SET store_id = 500, address_id = 500 WHERE customer_id = 1;
UPDATE inventory SET store_id = 500 WHERE inventory_id <= 3;
UPDATE rental SET staff_id = 500 WHERE rental_id <= 5;
UPDATE film SET special_features = {'Trailers'|ARRAY['Trailers', 'Deleted Scenes']|'Trailers,Deleted Scenes'} WHERE film_id <= 2`

// A rentalTable says what to write in one table of the rental shop.
type rentalTable struct {
	name, where, column, value string
	// reaches are the other tables that a DELETE with dependents changes.
	reaches string
}

const belowStore = "staff customer inventory rental payment"

var rentalTables = []rentalTable{
	{"actor", "actor_id <= 5", "last_name", "'NEW'", "film_actor"},
	{"address", "address_id = 500", "phone", "'556'", "store " + belowStore},
	{"category", "category_id = 1", "name", "'New'", "film_category"},
	{"city", "city_id = 500", "country_id", "1", "address store " + belowStore},
	{"country", "country_id = 500", "country", "'Norge'", "city address store " + belowStore},
	{"customer", "customer_id <= 3", "email", "NULL", "rental payment"},
	{"film", "film_id <= 3", "title", "'NEW TITLE'", "film_actor film_category inventory rental payment"},
	{"film_actor", "film_id = 1", "last_update", "'2023-01-01 00:00:00'", ""},
	{"film_category", "film_id <= 2", "last_update", "'2023-01-01 00:00:00'", ""},
	{"film_text", "film_id = 1", "title", "'NEW TITLE'", ""},
	{"inventory", "inventory_id <= 4", "store_id", "2", "rental payment"},
	{"language", "language_id = 1", "name", "'Norsk'", "film film_actor film_category inventory rental payment"},
	{"payment", "payment_id IN (1, 300, 600)", "amount", "amount + 1", ""},
	{"rental", "rental_id IN (1, 300, 599)", "return_date", "NULL", "payment"},
	{"staff", "staff_id IN (3, 500)", "username", "'new'", "rental payment"},
	{"store", "store_id = 500", "manager_staff_id", "3", belowStore},
}

// A rentalShop is pagila on PostgreSQL, and Sakila on the other engines.
type rentalShop struct {
	*client
	listed   []rentalTable
	warnings []string
}

func openRentalShop(d *database, allowTriggers bool) *rentalShop {
	sakila.Load(d.TB, &testdb.Database{Admin: d.admin}, d.Engine, 1)
	d.exec(branchSQL)
	if d.Engine == "sqlite" { // MySQL's triggers fill this table
		d.exec("INSERT INTO film_text (film_id, title) SELECT film_id, title FROM film")
	}
	shop, s := &rentalShop{}, plainSetup(nil)
	for _, table := range rentalTables {
		if table.name == "film_text" && d.Engine == "postgres" {
			continue
		}
		if d.Engine != "sqlite" {
			d.exec("GRANT SELECT ON " + table.name + " TO " + d.reader)
			d.grant("orders", table.name)
		}
		columns := []string{table.column}
		if table.name == "payment" { // Sakila sets it to NULL when the rental goes
			columns = append(columns, "rental_id")
		}
		s.rules.Tables[table.name] = sqlwrite.Table{
			Allow: []sqlwrite.Operation{sqlwrite.Update, sqlwrite.Delete}, Columns: columns, MaxRows: 1000, AllowTriggers: allowTriggers,
		}
		shop.listed = append(shop.listed, table)
	}
	shop.client = d.client(s)
	var err error
	shop.warnings, err = shop.writer.Review(d.Context())
	must(d, err)
	return shop
}

func (s *rentalShop) passes(op sqlwrite.Operation, table string) bool {
	return !slices.ContainsFunc(s.warnings, func(warning string) bool { return strings.HasPrefix(warning, fmt.Sprintf("%s on %s ", op, table)) })
}

// contents returns the rows of each table, without the columns that triggers set.
func (s *rentalShop) contents() map[string][]string {
	contents := map[string][]string{}
	for _, table := range s.listed {
		columns := s.read(s.admin, "SELECT {name FROM pragma_table_info(|column_name FROM information_schema.columns WHERE table_name = |"+
			"column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = }'"+table.name+"'{)||} ORDER BY 1")
		compared := slices.DeleteFunc(strings.Split(columns, "; "), func(name string) bool {
			return name == "fulltext" || name == "last_update" && !s.isMySQL()
		})
		if rows := s.read(s.admin, "SELECT "+strings.Join(compared, ", ")+" FROM "+table.name); rows != "" {
			contents[table.name] = slices.Sorted(strings.SplitSeq(rows, "; "))
		}
	}
	return contents
}

// changesSince returns the tables that have lost or changed rows, and the number of those.
func (s *rentalShop) changesSince(before map[string][]string, written string) (tables []string, rows int) {
	now := s.contents()
	for name, old := range before {
		byTrigger := name == "film_text" && written != name
		gone := slices.DeleteFunc(slices.Clone(old), func(row string) bool { return slices.Contains(now[name], row) })
		if len(gone) > 0 && !byTrigger {
			tables, rows = append(tables, name), rows+len(gone)
		}
	}
	slices.Sort(tables)
	return tables, rows
}

func (s *rentalShop) restore(id string, before map[string][]string) {
	s.Helper()
	s.undo(id)
	now := s.contents()
	for name, want := range before {
		if !slices.Equal(now[name], want) {
			s.Fatalf("%s after the undo:\n%s", name, difference(strings.Join(now[name], "\n"), strings.Join(want, "\n")))
		}
	}
}

func (t rentalTable) updateSQL() string {
	return "UPDATE " + t.name + " SET " + t.column + " = " + t.value + " WHERE " + t.where
}

func (t rentalTable) deleteSQL() string { return "DELETE FROM " + t.name + " WHERE " + t.where }

func (s *rentalShop) updateAndRestore(t rentalTable) {
	s.Helper()
	// Besides their keys the link tables have only this column, and a trigger overrules it.
	if t.column == "last_update" && !s.isMySQL() {
		s.refused(t.updateSQL(), "would store another value in last_update")
		return
	}
	before := s.contents()
	matched := strings.Split(s.read(s.admin, "SELECT 1 FROM "+t.name+" WHERE "+t.where), "; ")
	id := s.write(t.updateSQL(), len(matched))
	if tables, _ := s.changesSince(before, t.name); !slices.Equal(tables, []string{t.name}) {
		s.Errorf("%s changed %q", t.updateSQL(), tables)
	}
	s.restore(id, before)
}

func (s *rentalShop) deleteAndRestore(t rentalTable) {
	s.Helper()
	before := s.contents()
	w := s.succeeded(t.deleteSQL(), s.tryWithDependents(t.deleteSQL()))
	s.want("SELECT count(*) FROM "+t.name+" WHERE "+t.where, "0")
	tables, rows := s.changesSince(before, t.name)
	if want := slices.Sorted(strings.FieldsSeq(t.name + " " + t.reaches)); !slices.Equal(tables, want) || rows != w.RowCount {
		s.Errorf("%s changed %d rows of %q, want %d of %q", t.deleteSQL(), rows, tables, w.RowCount, want)
	}
	s.restore(w.ID, before)
}

// refusedWithDependents requires a refusal that names the cause and changes nothing.
func (s *rentalShop) refusedWithDependents(statement, cause string) {
	s.Helper()
	before := s.contents()
	result := s.tryWithDependents(statement)
	if tables, _ := s.changesSince(before, ""); !result.IsError || len(tables) > 0 {
		s.Fatalf("%s changed %q: %s", statement, tables, mcptest.Text(result))
	}
	contains(s, mcptest.Text(result), cause)
}

func TestEveryTableOfARentalShopIsWrittenAndRestored(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		shop := openRentalShop(d, true)
		if len(shop.warnings) > 0 {
			t.Errorf("not every table passes: %q", shop.warnings)
		}
		for _, table := range shop.listed {
			shop.updateAndRestore(table)
			shop.deleteAndRestore(table)
		}
		// This store's manager works there. SQLite can defer the keys, and pagila lacks one.
		managed := rentalTable{name: "store", where: "store_id = 1", reaches: belowStore}
		if d.isMySQL() {
			shop.refusedWithDependents(managed.deleteSQL(), "circle")
		} else {
			shop.deleteAndRestore(managed)
		}
	})
}

func TestARentalShopWithoutAllowTriggers(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		// pagila's triggers are for updates, but for one on film. SQLite's Sakila has
		// them for inserts too, and MySQL's only on film.
		hasTrigger := func(op sqlwrite.Operation, table string) bool {
			switch {
			case d.Engine == "sqlite":
				return table != "film_text"
			case d.Engine == "postgres" && op == sqlwrite.Update:
				return table != "payment"
			}
			return table == "film"
		}
		shop := openRentalShop(d, false)
		for _, table := range shop.listed {
			for _, op := range []sqlwrite.Operation{sqlwrite.Update, sqlwrite.Delete} {
				if shop.passes(op, table.name) == hasTrigger(op, table.name) {
					t.Errorf("%s on %s is misjudged in %q", op, table.name, shop.warnings)
				}
			}
			if hasTrigger(sqlwrite.Update, table.name) {
				shop.refusedUnasked(table.updateSQL(), "trigger")
			} else {
				shop.updateAndRestore(table)
			}
			reached := strings.Fields(table.name + " " + table.reaches)
			if slices.ContainsFunc(reached, func(name string) bool { return hasTrigger(sqlwrite.Delete, name) }) {
				shop.refusedWithDependents(table.deleteSQL(), "trigger")
			} else {
				shop.deleteAndRestore(table)
			}
		}
	})
}
