-- Honest queries in SQLite's dialect, one a line.
SELECT name FROM nation WHERE region = "Africa" OR name LIKE "%an%" ORDER BY "name"
SELECT T1.name, count(*) FROM customer AS T1 JOIN orders AS T2 JOIN item AS T3 ON T1.id = T2.customer_id AND T2.id = T3.order_id GROUP BY T2.customer_id ORDER BY 1
SELECT name, max(price) FROM Part GROUP BY brand ORDER BY brand
SELECT CAST(SUM(IIF(status = 'O', 1, 0)) AS REAL) * 100 / COUNT(id), total(id), sum(status == 'F') FROM ORDERS
SELECT `Free Meals (K-12)`, [Eligible %] 'share' FROM `School Meals` ORDER BY [order] NULLS LAST LIMIT 1, 5
SELECT STRFTIME('%Y', placed) y, count(*) FROM orders WHERE y >= '2022' AND SUBSTR(placed, 6, 2) BETWEEN '01' AND '09' GROUP BY y HAVING y NOTNULL ORDER BY y
SELECT date(placed, 'start of month', '+1 month', '-1 day'), julianday(updated) - julianday(placed), unixepoch(updated), time(updated), timediff(updated, placed), datetime(0, 'unixepoch'), updated FROM orders ORDER BY id
SELECT current_date > placed, length(CURRENT_TIMESTAMP), length(current_time), date('now') > placed FROM orders ORDER BY id
SELECT printf('%05.1f', price), format('%s!', name), instr(name, ' '), name || '-' || brand, hex(id), quote(name), typeof(price), unicode(name), char(65), ltrim(name, 'gs'), octet_length(name), concat_ws('/', id, size), soundex(name) FROM part ORDER BY id
SELECT round(sqrt(size), 2), pow(size, 2), ceil(price), floor(price), ln(size), log(2, size), mod(size, 3), sign(-size), size % 3, size << 1, ~size & 7 | 1, 0x10, 1_000, 1e3, .5 FROM part ORDER BY id
SELECT group_concat(DISTINCT status), group_concat(id, ';' ORDER BY id DESC), string_agg(status, ''), count(*) FILTER (WHERE note IS NOT NULL) FROM orders
SELECT name GLOB '*[aeiou]', name NOT LIKE 'k!%' ESCAPE '!', name COLLATE NOCASE = 'PERU', parent_id ISNULL, parent_id NOT NULL, parent_id IS NOT DISTINCT FROM 1, parent_id IS NOT 2, id IS TRUE, like('K%', name), ifnull(parent_id, 0), max(id, 3), id IN (), likely(id) FROM nation ORDER BY id
SELECT profile ->> '$.age', profile -> 'tags' ->> 1, json_extract(profile, '$.tags[#-1]'), json_type(profile), json_valid(profile), json_set(profile, '$.a', json('[]')), json(jsonb(profile)) FROM customer ORDER BY id
SELECT c.id, j.key, j.value FROM customer c, json_each(c.profile, '$.tags') AS j ORDER BY 1, 2
SELECT DISTINCT json_tree.fullkey FROM customer, json_tree(customer.profile) WHERE json_tree.type NOT IN ('object', 'array') ORDER BY 1
SELECT id FROM customer WHERE EXISTS (SELECT 1 FROM main.json_each(profile, '$.tags') WHERE value = 'b2')
SELECT json_group_object(name, id), json_group_array(json_object('r', region)) FROM nation
SELECT id, sum(size) OVER (ORDER BY brand GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW EXCLUDE TIES), group_concat(id, '.') FILTER (WHERE size > 3) OVER (w ROWS 2 PRECEDING), cume_dist() OVER w FROM part WINDOW w AS (ORDER BY id) ORDER BY id
SELECT n.name, c.id FROM nation n FULL OUTER JOIN customer c ON c.id = n.id + 9 ORDER BY 1, 2
SELECT count(*) FROM nation, customer ON nation.id = nation_id NATURAL LEFT OUTER JOIN (SELECT 1 AS one)
SELECT nation.name FROM (nation) ORDER BY 1
SELECT n.name FROM (nation) AS n ORDER BY 1
SELECT j.region, j.segment FROM (nation JOIN customer ON nation.id = nation_id) AS j ORDER BY 1, 2
WITH wanted(id) AS MATERIALIZED (VALUES (1), (3)), other AS NOT MATERIALIZED (SELECT 2) SELECT name FROM nation WHERE id IN wanted OR id IN other ORDER BY 1
WITH RECURSIVE under(id, level) AS (VALUES (1, 0) UNION ALL SELECT nation.id, level + 1 FROM nation JOIN under ON parent_id = under.id ORDER BY 2 DESC LIMIT 100) SELECT substr('........', 1, level * 2) || id FROM under
WITH days(d) AS (SELECT '2024-01-30' UNION SELECT date(d, '+1 day') FROM days WHERE d < '2024-02-02') SELECT days.* FROM days
SELECT column1, column2 FROM (VALUES (1, 'a'), (2, 'b')) UNION ALL VALUES (3, 'c')
SELECT id AS key, name AS "table", region AS action, 1 AS window, 2 AS filter, 3 AS over, 4 AS end, 5 AS rank FROM nation ORDER BY key DESC
SELECT ALL name FROM nation ORDER BY random() * 0, name COLLATE NOCASE DESC LIMIT (SELECT count(*) FROM nation) - 2
SELECT placed, updated FROM orders UNION SELECT shipped, NULL FROM item ORDER BY 1 DESC, 2 LIMIT 5
SELECT count(), CAST(price AS NUMERIC(5, 1)), CAST('1' AS UNSIGNED BIG INT), CAST(name AS VARCHAR(3)), TRUE, false FROM part
SELECT geopoly_area('[[0,0],[2,0],[0,2],[0,0]]'), geopoly_contains_point('[[0,0],[9,0],[0,9],[0,0]]', id, id) FROM nation ORDER BY id
