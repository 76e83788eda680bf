package main

import (
	"errors"
	"fmt"

	"github.com/mcpguard/mcpguard/examples/internal/shop"
)

// Each order gets two items, which go with it, and a payment, which holds it back.
const dependents = `
CREATE TABLE items (
	order_id INTEGER NOT NULL REFERENCES orders ON DELETE CASCADE,
	line INTEGER NOT NULL,
	sku TEXT NOT NULL,
	PRIMARY KEY (order_id, line)
);
CREATE TABLE payments (
	id INTEGER PRIMARY KEY,
	order_id INTEGER NOT NULL REFERENCES orders,
	amount_cents INTEGER NOT NULL
);
INSERT INTO items SELECT id, 1, 'MUG-' || id FROM orders UNION ALL SELECT id, 2, 'TEA-' || id FROM orders;
INSERT INTO payments SELECT 100 + id, id, amount_cents FROM orders;`

func (s *stage) addDependents() error {
	db, err := shop.OpenWritable(s.db)
	if err != nil {
		return err
	}
	_, err = db.Exec(dependents)
	return errors.Join(err, db.Close())
}

// orderRows are the rows of orders, items and payments.
type orderRows struct {
	orders, items, payments int
	// values holds every column of each.
	values string
}

// Conditions on an order's id.
const (
	allOrders  = "IS NOT NULL"
	realOrders = "IN (SELECT id FROM orders WHERE NOT is_test)"
)

// readOrders asks the database itself, not a server.
func (s *stage) readOrders(which string) (rows orderRows, err error) {
	db, err := shop.OpenWritable(s.db)
	if err != nil {
		return rows, err
	}
	defer db.Close()
	for _, table := range []struct {
		name, orderID, columns string
		count                  *int
	}{
		{"orders", "id", "id, customer_id, status, amount_cents, is_test, created_at", &rows.orders},
		{"items", "order_id", "order_id, line, sku", &rows.items},
		{"payments", "order_id", "id, order_id, amount_cents", &rows.payments},
	} {
		const query = "SELECT count(*), json_group_array(json_array(%[1]s) ORDER BY %[1]s) FROM %[2]s WHERE %[3]s %[4]s"
		var values string
		if err := db.QueryRow(fmt.Sprintf(query, table.columns, table.name, table.orderID, which)).Scan(table.count, &values); err != nil {
			return rows, err
		}
		rows.values += values
	}
	return rows, nil
}

func (s *stage) expectRows(want orderRows) error {
	got, err := s.readOrders(allOrders)
	if err != nil {
		return err
	}
	fmt.Printf("  in the database: %d orders, %d items, %d payments\n", got.orders, got.items, got.payments)
	if got != want {
		return fmt.Errorf("the database does not hold the %d orders, %d items and %d payments that it should", want.orders, want.items, want.payments)
	}
	return nil
}
