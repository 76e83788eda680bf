-- Honest queries, one a line, that MySQL or MariaDB accepts.
SELECT YEAR(placed) AS y, QUARTER(placed) q, COUNT(*) FROM orders WHERE placed < DATE '2024-12-01' - INTERVAL '90' DAY AND placed >= DATE_ADD('2022-01-01', INTERVAL 2 WEEK) GROUP BY y, q ORDER BY y, q
SELECT DATE_FORMAT(updated, '%Y-%m'), DATEDIFF(updated, placed), TIMESTAMPDIFF(MONTH, placed, updated), TIMESTAMPADD(SQL_TSI_DAY, 1, placed), LAST_DAY(placed), WEEK(placed, 1), STR_TO_DATE('01,5,2013', '%d,%m,%Y'), CONVERT_TZ(updated, '+00:00', '+09:00'), TIME '10:00', TIMESTAMP '2024-01-01 10:00:00', NOW(3) > updated, CURRENT_DATE() > placed, UTC_DATE > placed, SUBDATE(placed, INTERVAL 1 + id HOUR) FROM orders ORDER BY id
SELECT name FROM nation WHERE region = "Africa" OR name RLIKE "^P" && id <> 0 || id = 4 ORDER BY BINARY name
SELECT CAST(SUM(IF(status = 'O', 1, 0)) AS DOUBLE) * 100 / COUNT(id), SUM(status = 'F'), AVG(DISTINCT id), COUNT(ALL id), BIT_OR(id) FROM orders
SELECT IFNULL(brand, 'all') AS b, SUM(size) FROM part GROUP BY brand WITH ROLLUP
SELECT IF(GROUPING(brand), 'all', brand) AS b, size, COUNT(*) FROM part GROUP BY brand, size WITH ROLLUP HAVING GROUPING(size) = 1 ORDER BY b
SELECT brand, ANY_VALUE(size > 0) FROM part GROUP BY brand ORDER BY 1
SELECT brand, COUNT(*) FROM part GROUP BY brand DESC
SELECT c.*, COUNT(o.id) n FROM customer c LEFT JOIN orders o ON o.customer_id = c.id GROUP BY c.id HAVING n > 1 ORDER BY c.id
SELECT name, GROUP_CONCAT(DISTINCT order_id, ':', line ORDER BY order_id, line SEPARATOR ' ') FROM part JOIN item ON id = part_id GROUP BY id ORDER BY FIELD(brand, 'Brand#2', 'Brand#1'), id
SELECT CONCAT_WS('-', id, name), SUBSTRING_INDEX(name, ' ', -1), LPAD(id, 3, '0'), FORMAT(price, 1, 'de_DE'), INSERT(name, 1, 2, 'x'), LEFT(name, 2), MID(name, 2, 2), LOCATE('e', name), REGEXP_REPLACE(name, '[aeiou]', ''), REGEXP_SUBSTR(name, '[a-z]+$'), TRIM(BOTH FROM name), SHA2(name, 256), TRUNCATE(price, 1), ELT(2, 'a', 'b'), HEX(WEIGHT_STRING(name AS CHAR(4))), CHAR_LENGTH(name) FROM part ORDER BY id
SELECT JSON_UNQUOTE(JSON_EXTRACT(profile, '$.tags[0]')), JSON_CONTAINS(profile, '"a"', '$.tags'), JSON_KEYS(profile), JSON_VALUE(profile, '$.age'), JSON_OBJECT('id', id), JSON_SEARCH(profile, 'one', 'a') FROM customer ORDER BY id
SELECT profile->'$.age', c.profile->>'$.tags[1]' FROM customer c ORDER BY id
SELECT c.id, t.tag FROM customer c JOIN JSON_TABLE(c.profile, '$.tags[*]' COLUMNS (tag VARCHAR(9) PATH '$', has INT EXISTS PATH '$.x')) AS t ON TRUE ORDER BY 1, 2
SELECT t.tag FROM customer, JSON_TABLE(profile, '$.tags[*]' COLUMNS (tag VARCHAR(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin PATH '$' NULL ON EMPTY ERROR ON ERROR)) t ORDER BY 1
SELECT JSON_ARRAYAGG(id), JSON_OBJECTAGG(name, id) FROM nation
SELECT id, JSON_ARRAYAGG(id) OVER w, JSON_OBJECTAGG(name, id) OVER w, STDDEV_POP(id) OVER w, LAG(id, 1, 0) RESPECT NULLS OVER w FROM nation WINDOW w AS (ORDER BY id)
SELECT id, ROW_NUMBER() OVER (), SUM(id) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) FROM (SELECT id FROM nation ORDER BY id LIMIT 3) t ORDER BY id
SELECT c.name, l.placed FROM customer c JOIN LATERAL (SELECT MAX(placed) placed FROM orders WHERE customer_id = c.id) AS l ON TRUE ORDER BY c.id
SELECT * FROM (SELECT id, name FROM nation) AS t (a, b) ORDER BY a
SELECT * FROM (VALUES ROW(1, 'a'), ROW(2, 'b')) v (n, s) JOIN nation ON id = n ORDER BY n
SELECT column_0 FROM (VALUES ROW(1), ROW(2)) AS v ORDER BY column_0 DESC
(SELECT id FROM nation ORDER BY id DESC LIMIT 2) UNION DISTINCT (SELECT id FROM part ORDER BY id LIMIT 2) ORDER BY id LIMIT 1, 2
SELECT COUNT(*) FROM ((SELECT id FROM customer) EXCEPT (SELECT customer_id FROM orders) EXCEPT (SELECT 1)) cool
SELECT id FROM part WHERE size > SOME (SELECT id FROM nation) AND ROW(id, 1) <> (SELECT 1, 1) AND id NOT BETWEEN 3 AND 4 ORDER BY -id
SELECT SQL_CALC_FOUND_ROWS DISTINCTROW STRAIGHT_JOIN region FROM nation INNER JOIN customer WHERE nation_id = nation.id ORDER BY 1
SELECT COUNT(*) FROM nation LEFT JOIN (customer, orders) ON (nation_id = nation.id AND customer_id = customer.id)
SELECT name 'Nation name', id AS "no", region AS `rank`, 1 AS year, 2 AS month, 3 value, 4 AS status, 5 AS level, 6 AS percent, 7 position, 8 AS timestamp, 9 AS user, 10 returns FROM nation ORDER BY year, 2
SELECT CAST(placed AS CHAR), CAST(id AS UNSIGNED INTEGER), CAST(id AS SIGNED INT), CAST(updated AS TIME), HEX(CAST(id AS BINARY(2))), CONVERT(id, DECIMAL(4, 1)), CAST(id AS NCHAR(2)), CAST(id AS DECIMAL) FROM orders ORDER BY id
SELECT CAST(updated AT TIME ZONE '+00:00' AS DATETIME) FROM orders ORDER BY id
SELECT MD5(name), SHA1(name), NVL(parent_id, 0), TO_CHAR(DATE '2024-01-01', 'YYYY'), SFORMAT('{}', id), ADD_MONTHS('2024-01-31', 1) FROM nation ORDER BY id
SELECT id, PERCENTILE_DISC(0.5) WITHIN GROUP (ORDER BY size) OVER (PARTITION BY brand) FROM part ORDER BY id
WITH RECURSIVE paths AS (SELECT id, CAST(name AS CHAR(200)) AS path FROM nation WHERE id = 1 UNION ALL SELECT n.id, CONCAT(path, '>', n.name) FROM paths p JOIN nation n ON n.parent_id = p.id) SELECT * FROM paths ORDER BY path
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5) SELECT * FROM n
SELECT id FROM nation WHERE id IN (WITH c AS (SELECT nation_id FROM customer) SELECT * FROM c) ORDER BY id LIMIT 2 OFFSET 1
SELECT id FROM nation ORDER BY id OFFSET 3 ROWS
SELECT GROUP_CONCAT(id ORDER BY id LIMIT 1, 2), GROUP_CONCAT(id ORDER BY id SEPARATOR '' LIMIT 2 OFFSET 1) FROM nation
SELECT ST_AsText(ST_GeomFromText('POINT(1 1)')), ROUND(ST_Distance_Sphere(POINT(0, 0), POINT(1, 1))), ST_AsText(ST_PolygonFromText('POLYGON((0 0,1 0,1 1,0 0))')), ST_AsText(ST_MPointFromText('MULTIPOINT(1 1)')), ST_AsText(ST_GeometryFromText('POINT(1 1)'))
SELECT id, 5 % 2, 5 DIV 2, 1 << 2, 5 ^ 1, NOT id, - - id, id IS NOT FALSE, 'a' 'b', 'it\'s', 1.5e1, b'11' + 0, id BETWEEN 1 AND 2 IS TRUE, COALESCE(NULL, id), GREATEST(id, 2) FROM nation ORDER BY id
SELECT EXTRACT(DAY FROM placed), EXTRACT(HOUR_MINUTE FROM updated), placed + INTERVAL -1 YEAR, placed + INTERVAL (SELECT 1) QUARTER, DATE(updated), TIME(updated), DAYNAME(placed), FROM_UNIXTIME(id, '%Y') FROM orders ORDER BY id
SELECT CAST(id AS CHAR ASCII), CAST(id AS CHAR(3) UNICODE), HEX(CAST(id AS CHAR BYTE)), CAST(id AS CHAR CHARACTER SET 'latin1'), CONVERT(region USING 'latin1') FROM nation ORDER BY id
SELECT CAST(id AS NATIONAL CHAR(2)) FROM nation ORDER BY id
SELECT CAST(name AS CHAR CHARACTER SET utf8mb4 COLLATE utf8mb4_bin), CAST(name COLLATE utf8mb4_bin AS CHAR) FROM nation ORDER BY id
SELECT t.* FROM JSON_TABLE('[1]', '$[*]' COLUMNS (a TEXT(10) PATH '$', b NVARCHAR(10) PATH '$')) t
SELECT NTILE(1 + 1) OVER (ORDER BY id), NTH_VALUE(id, 1 + 1) OVER (ORDER BY id) FROM nation ORDER BY id
SELECT GROUP_CONCAT(name ORDER BY id SEPARATOR 0x2c), HEX(AES_DECRYPT(AES_ENCRYPT('a', 'k'), 'k')) FROM nation
SELECT AsText(GeomFromText('POINT(1 1)')), X(POINT(1, 2))
