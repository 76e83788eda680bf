package readonly_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

// shopFile makes a small database for the examples.
func shopFile() (path string, remove func()) {
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	path = filepath.Join(dir, "shop.db")
	db, err := sql.Open("sqlite", path)
	check(err)
	defer db.Close()
	_, err = db.Exec(`
		CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, email TEXT, password TEXT);
		CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT);
		CREATE TABLE api_keys (key TEXT);
		INSERT INTO customers VALUES (1, 'Ada', 'ada@example.com', 'x');
		INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'new');`)
	check(err)
	return path, func() { os.RemoveAll(dir) }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleDB() {
	path, remove := shopFile()
	defer remove()
	ctx := context.Background()

	db, err := sqlite.Open(path, nil)
	check(err)
	defer db.Close()

	_, err = db.ExecContext(ctx, "DROP TABLE orders")
	if refusal, ok := errors.AsType[*readonly.Error](err); ok {
		fmt.Println(refusal.Code)
	}

	var paid int
	check(db.QueryRowContext(ctx, "SELECT count(*) FROM orders WHERE status = ?", "paid").Scan(&paid))
	fmt.Println(paid)
	// Output:
	// read_only
	// 1
}

func ExampleReader() {
	path, remove := shopFile()
	defer remove()
	ctx := context.Background()
	db, err := sqlite.Open(path, nil)
	check(err)
	defer db.Close()

	reader, err := readonly.NewReader(ctx, db, readonly.Policy{
		Schemas: map[string]readonly.SchemaPolicy{"main": {
			Allow: []string{"customers", "orders"},
			Masks: map[string]readonly.Mask{
				"customers.email":    readonly.MaskEmail,
				"customers.password": readonly.MaskHide,
			},
		}},
	})
	check(err)

	result, err := reader.Query(ctx, "SELECT * FROM customers")
	check(err)
	fmt.Println(result.Columns, result.Rows)

	_, err = reader.Query(ctx, "SELECT id FROM customers WHERE email LIKE 'ad%'")
	fmt.Println(err)
	_, err = reader.Query(ctx, "SELECT (SELECT key FROM api_keys)")
	fmt.Println(err)
	// Output:
	// [id name email] [[1 Ada a***@example.com]]
	// The column "email" is masked, so in WHERE it would stand for the mask and give a wrong answer. You can select it, count it or test it with IS NULL.
	// The table "api_keys" does not exist or is not allowed. List the tables to see which can be queried.
}

func ExampleReader_Describe() {
	path, remove := shopFile()
	defer remove()
	ctx := context.Background()
	db, err := sqlite.Open(path, nil)
	check(err)
	defer db.Close()

	reader, err := readonly.NewReader(ctx, db, readonly.Policy{
		Schemas: map[string]readonly.SchemaPolicy{"main": {
			AllowAllButDenied: true,
			Deny:              []string{"api_keys"},
			Masks:             map[string]readonly.Mask{"email": readonly.MaskHash, "password": readonly.MaskHide},
		}},
		HashSalt: readonly.NewSalt("in real use, 16 or more random bytes"),
	})
	check(err)

	table, err := reader.Describe(ctx, "", "customers")
	check(err)
	for _, column := range table.Columns {
		fmt.Printf("%s %q\n", column.Name, column.Mask)
	}
	// Output:
	// id ""
	// name ""
	// email "hash"
}

func ExampleWithCaller() {
	path, remove := shopFile()
	defer remove()
	db, err := sqlite.Open(path, nil)
	check(err)
	defer db.Close()

	reader, err := readonly.NewReader(context.Background(), db, readonly.Policy{
		Schemas: map[string]readonly.SchemaPolicy{"main": {
			Allow:         []string{"customers"},
			Masks:         map[string]readonly.Mask{"email": readonly.MaskEmail, "password": readonly.MaskHide},
			LookupColumns: []string{"email"},
			RowFilters:    map[string]string{"customers": "id = :customer"},
		}},
	})
	check(err)

	for _, customer := range []int{1, 2} {
		ctx := readonly.WithCaller(context.Background(), readonly.Caller{Claims: map[string]any{"customer": customer}})
		result, err := reader.Query(ctx, "SELECT name, email FROM customers WHERE email = 'ada@example.com'")
		check(err)
		fmt.Println(result.Rows)
	}
	// Output:
	// [[Ada a***@example.com]]
	// []
}
