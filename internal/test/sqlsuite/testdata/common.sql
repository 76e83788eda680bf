-- Honest queries for every engine, one a line. On MySQL, double quotes become backticks.

-- Reports over a warehouse
SELECT o.status, sum(quantity) AS units, sum(price * quantity * (1 - discount)) AS revenue, round(avg(discount), 3), count(*) FROM item i, orders o, part p WHERE i.order_id = o.id AND p.id = part_id AND shipped <= '2024-03-01' GROUP BY o.status ORDER BY o.status
SELECT p.id, p.name, price FROM part p WHERE price = (SELECT min(price) FROM part q WHERE q.brand = p.brand) ORDER BY price DESC, 1 LIMIT 100
SELECT status, count(*) AS order_count FROM orders WHERE EXISTS (SELECT * FROM item WHERE order_id = orders.id AND shipped > placed) GROUP BY status ORDER BY status
SELECT n, count(*) AS spread FROM (SELECT c.id, count(o.id) AS n FROM customer c LEFT OUTER JOIN orders o ON c.id = customer_id AND note NOT LIKE '%special%request%' GROUP BY c.id) AS per_customer GROUP BY n ORDER BY spread DESC, n DESC
SELECT 100.00 * sum(CASE WHEN name LIKE 'green%' THEN price * quantity ELSE 0 END) / sum(price * quantity) AS share FROM item, part WHERE part_id = id
WITH revenue (part_no, total) AS (SELECT part_id, sum(quantity) FROM item GROUP BY part_id) SELECT id, name, total FROM part, revenue WHERE id = part_no AND total = (SELECT max(total) FROM revenue) ORDER BY id
SELECT brand, size, count(DISTINCT order_id) FROM item, part WHERE id = part_id AND brand <> 'Brand#9' AND size IN (1, 2, 3, 5, 8, 13, 17, 19) AND order_id NOT IN (SELECT id FROM orders WHERE note LIKE '%gift%') GROUP BY brand, size ORDER BY 3 DESC, brand, size
SELECT sum(quantity) / 7.0 FROM item i, part WHERE part.id = i.part_id AND quantity < (SELECT 0.8 * avg(quantity) FROM item WHERE part_id = part.id)
SELECT c.name, o.id, sum(quantity) FROM customer c, orders o, item WHERE o.id IN (SELECT order_id FROM item GROUP BY order_id HAVING sum(quantity) > 70) AND c.id = customer_id AND o.id = order_id GROUP BY c.name, o.id ORDER BY 3 DESC, 2
SELECT sum(quantity) FROM item, part WHERE (id = part_id AND brand = 'Brand#1' AND quantity >= 1 AND quantity <= 1 + 10 AND size BETWEEN 1 AND 15) OR (id = part_id AND brand = 'Brand#2' AND size BETWEEN 1 AND 10)
SELECT code, count(*), sum(balance) FROM (SELECT substr(name, 10, 1) AS code, balance FROM customer WHERE balance > (SELECT avg(balance) FROM customer WHERE balance > 0.00) AND NOT EXISTS (SELECT * FROM orders WHERE customer_id = customer.id AND status = 'X')) AS rich GROUP BY code ORDER BY code
SELECT part_id, sum(quantity) AS value FROM item GROUP BY part_id HAVING sum(quantity) > (SELECT sum(quantity) * 0.05 FROM item) ORDER BY value DESC, part_id
SELECT brand, name, sum(quantity) * 100.0 / sum(sum(quantity)) OVER (PARTITION BY brand) AS ratio FROM item JOIN part ON id = part_id GROUP BY brand, name ORDER BY brand, name
SELECT * FROM (SELECT count(*) a FROM item WHERE quantity BETWEEN 0 AND 5) b1, (SELECT count(*) b FROM item WHERE quantity BETWEEN 6 AND 10) b2, (SELECT count(DISTINCT part_id) c FROM item) b3
SELECT CASE WHEN (SELECT count(*) FROM item WHERE line = 1) > 5 THEN (SELECT max(quantity) FROM item) ELSE (SELECT min(quantity) FROM item) END bucket FROM nation WHERE id = 1
SELECT count(*) FROM (SELECT DISTINCT id FROM customer INTERSECT SELECT DISTINCT customer_id FROM orders INTERSECT SELECT part_id FROM item) hot
WITH totals AS (SELECT customer_id, 'o' kind, count(*) n FROM orders WHERE status = 'O' GROUP BY customer_id UNION ALL SELECT customer_id, 'f', count(*) FROM orders WHERE status = 'F' GROUP BY customer_id) SELECT a.customer_id FROM totals a, totals b WHERE a.customer_id = b.customer_id AND a.kind = 'o' AND b.kind = 'f' AND CASE WHEN a.n > 0 THEN b.n / a.n ELSE NULL END >= 0 ORDER BY 1
SELECT sum(CASE WHEN quantity <= 30 THEN 1 ELSE 0 END) AS "30 days", sum(CASE WHEN (quantity > 30) AND (quantity <= 60) THEN 1 ELSE 0 END) AS ">30 days" FROM item

-- Questions turned into SQL
SELECT T2.name, COUNT(*) FROM orders AS T1 JOIN customer AS T2 ON T1.customer_id  =  T2.id GROUP BY T2.id, T2.name ORDER BY COUNT(*) DESC, T2.id LIMIT 1;
SELECT T2.name FROM orders AS T1 JOIN customer AS T2 ON T1.customer_id = T2.id GROUP BY T2.id ORDER BY count(*) DESC, T2.id LIMIT 3
SELECT name FROM customer EXCEPT SELECT T1.name FROM customer AS T1 JOIN orders AS T2 ON T1.id = T2.customer_id ORDER BY name
SELECT DISTINCT segment FROM customer WHERE balance > 20 ORDER BY segment ASC
SELECT COUNT( * ) , MAX( price ) , MIN( size ) FROM part WHERE NOT name LIKE '%bolt%' AND size != 3
SELECT "Free Meals (K-12)" / "Eligible %" FROM "School Meals" WHERE "Free Meals (K-12)" IS NOT NULL ORDER BY "order" DESC LIMIT 3
SELECT s."School Code", s.* FROM "School Meals" s ORDER BY (s."Eligible %") DESC LIMIT 1 OFFSET 1
SELECT name FROM nation WHERE name = 'Côte d''Ivoire' OR lower(region) IN ('asia') ORDER BY length(name)
SELECT ID, Name FROM nation N ORDER BY N.ID
SELECT name, (SELECT count(*) FROM customer WHERE nation_id = nation.id) FROM nation ORDER BY 2, 1
SELECT * FROM orders JOIN (SELECT order_id AS id, sum(quantity) AS units FROM item GROUP BY 1) t USING (id) ORDER BY id
SELECT * FROM nation NATURAL JOIN (SELECT 'Africa' AS region) r ORDER BY id
SELECT n.name, c.name FROM customer c RIGHT JOIN nation n ON n.id = c.nation_id AND c.balance > 700 ORDER BY 1, 2
SELECT {schema}.nation.name FROM {schema}.nation CROSS JOIN part WHERE part.id = {schema}.nation.id ORDER BY part.id
SELECT count(*) FROM nation a JOIN (customer b JOIN orders c ON c.customer_id = b.id) ON b.nation_id = a.id
SELECT id FROM orders WHERE (customer_id, status) IN (SELECT id, 'O' FROM customer) AND (id, 1) > (3, 0) ORDER BY id
SELECT coalesce(nullif(status, 'P'), '?') AS s, count(note), abs(-1), upper(trim(replace(max(note), ',', ''))) FROM orders GROUP BY 1 ORDER BY 1

-- Windows and recursion
SELECT id, rank() OVER w, dense_rank() OVER w, ntile(4) OVER w, round(100 * CAST(percent_rank() OVER w AS decimal(4,2))) FROM part WINDOW w AS (ORDER BY price DESC, id) ORDER BY id
SELECT id, lag(placed) OVER (PARTITION BY customer_id ORDER BY placed, id), lead(id, 2) OVER (ORDER BY id), first_value(status) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING), nth_value(id, 2) OVER (ORDER BY id RANGE BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) FROM orders ORDER BY id
SELECT * FROM (SELECT c.*, row_number() OVER (PARTITION BY segment ORDER BY balance DESC, id) AS rn FROM customer c) ranked WHERE rn <= 2 ORDER BY id
WITH RECURSIVE tree AS (SELECT id, name, 0 AS depth FROM nation WHERE parent_id IS NULL UNION ALL SELECT n.id, n.name, depth + 1 FROM nation n JOIN tree t ON n.parent_id = t.id) SELECT * FROM tree ORDER BY id
WITH a AS (SELECT * FROM orders), b AS (SELECT * FROM a WHERE status = 'O'), c AS (SELECT count(*) AS n FROM b) SELECT n, (SELECT count(*) FROM a) FROM c

-- Windows over a column that the query sorts by but does not select
SELECT name, sum(id) OVER (PARTITION BY region ORDER BY id) FROM nation ORDER BY region, id
SELECT lag(id) OVER (ORDER BY nation.id) FROM nation ORDER BY id
