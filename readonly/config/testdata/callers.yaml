database: {type: sqlite, path: "${SHOP_DB:-shop.db}"}
safety: {lookup_budget: 50/hour}
access:
  claims: {tenant: "${TENANT:-1}"}
  schemas:
    main:
      allow_tables: [customers, orders]
      column_masks: {customers.email: email}
      lookup_columns: [customers.email]
      row_filters:
        customers: "tenant_id = :tenant"
        orders: "customer_id IN (SELECT id FROM customers WHERE tenant_id = :tenant)"
      table_limits: {customers: {queries: 100/hour, bytes: 1MiB/day}}
  roles:
    billing:
      schemas: {main: {allow_tables: [orders]}}
    auditor:
      schemas: {main: {allow_tables: [customers], lift_masks: [customers.email], lift_filters: [customers]}}
  role_precedence: [billing, auditor]
discovery: true
tools:
  count_orders:
    description: Count the orders, or those with one status.
    sql: SELECT count(*) FROM orders WHERE :status IS NULL OR status = :status
    params: {status: {type: [string, null], enum: [paid, pending, null]}}
  list_customers:
    description: List customers by id.
    sql: SELECT id, name, email FROM customers ORDER BY id LIMIT :limit
    params: {limit: {type: integer, minimum: 1, maximum: 100, default: 20}}
  find_orders:
    description: Find the orders with a status.
    sql: SELECT id FROM orders WHERE status = :status ORDER BY id
    params: {status: {type: string}}
    roles: [billing]
