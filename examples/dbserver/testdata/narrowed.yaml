# The read tools of examples/narrowed, without Go.
database: {type: sqlite, path: shop.db}
access:
  schemas:
    main: {allow_tables: [customers, orders]}
tools:
  count_orders:
    description: Count the orders, or those with one status.
    sql: SELECT count(*) FROM orders WHERE :status IS NULL OR status = :status
    params: {status: {type: [string, null], enum: [pending, paid, shipped, cancelled, null]}}
  list_customers:
    description: List customers by id.
    sql: SELECT id, name, email FROM customers ORDER BY id LIMIT :limit
    params: {limit: {type: integer, minimum: 1, maximum: 100, default: 20}}
