-- Honest queries in PostgreSQL's dialect, one a line.
SELECT extract(year FROM placed) AS y, count(*) FROM orders WHERE placed < date '2024-12-01' - interval '90' day AND placed >= CAST('2022-01-01' AS date) + 14 GROUP BY 1 ORDER BY 1
SELECT date_trunc('month', updated), to_char(placed, 'YYYY "Q"Q'), date_part('dow', placed), age(updated, placed), updated - placed, placed + time '03:00', updated AT TIME ZONE 'Asia/Tokyo', justify_days(interval '35 days'), date_bin('15 min', updated, '2001-01-01'), make_date(2024, 1, id), to_timestamp(id), isfinite(placed), now() > updated, localtimestamp(0) > updated FROM orders ORDER BY id
SELECT region, segment, grouping(region, segment), sum(balance), rank() OVER (PARTITION BY grouping(region) + grouping(segment), CASE WHEN grouping(segment) = 0 THEN region END ORDER BY sum(balance)) FROM customer JOIN nation ON nation.id = nation_id GROUP BY CUBE (region, segment) ORDER BY 3, 1 NULLS FIRST, 2
SELECT brand, size, count(*) FROM part GROUP BY DISTINCT GROUPING SETS ((brand), (brand, size), ()) ORDER BY 1, 2
SELECT c.*, count(o.id) FROM customer c LEFT JOIN orders o ON o.customer_id = c.id GROUP BY c.id ORDER BY c.name
SELECT i.quantity, p.name, count(*) FROM item i JOIN part p ON p.id = part_id GROUP BY i.order_id, i.line, p.id HAVING p.size > 3 ORDER BY i.order_id, i.line
SELECT c.name, status, count(*) FROM customer c JOIN orders o ON o.customer_id = c.id GROUP BY c.id, ROLLUP (status) ORDER BY 1, 2
SELECT name, count(*) FROM part JOIN (SELECT part_id AS id FROM item) i USING (id) GROUP BY id ORDER BY id
SELECT DISTINCT ON (c.id) c.name, c.segment FROM customer c GROUP BY c.id ORDER BY c.id
SELECT c.name, last.* FROM customer c LEFT JOIN LATERAL (SELECT placed FROM orders WHERE customer_id = c.id ORDER BY placed DESC LIMIT 1) last ON true ORDER BY c.id
SELECT d::date, count(o.id) FROM generate_series('2022-01-01'::timestamp, '2022-06-01', '1 month') d LEFT JOIN orders o ON date_trunc('month', placed) = d GROUP BY d ORDER BY d
SELECT generate_series.generate_series, s.a, g.date FROM generate_series(1, 2), generate_series(1, 2) AS s(a), generate_series(timestamp '2024-01-01', '2024-01-02', '1 day') g ORDER BY 1, 2, 3
SELECT percentile_disc(ARRAY[0.25, 0.5]) WITHIN GROUP (ORDER BY size), mode() WITHIN GROUP (ORDER BY brand), rank(5) WITHIN GROUP (ORDER BY size), stddev_samp(size), corr(size, price), regr_slope(size, price), bool_and(size > 0), bit_or(size), width_bucket(avg(size), 0, 20, 4) FROM part
SELECT name ILIKE ANY (ARRAY['k%', 'p%']), name ~* '^c', name NOT SIMILAR TO '%(a|u)', split_part(name, ' ', 1), initcap(name), left(name, -1), regexp_replace(name, '[aeiou]', '', 'g'), (regexp_match(name, '(.)(.)'))[2], substring(name FROM '..$'), format('%I %L', name, id), md5(name), translate(name, 'a', 'A'), name IS NFC NORMALIZED, normalize(name, NFD), name ^@ 'K', to_hex(id), encode(name::bytea, 'base64'), trim(TRAILING FROM name) FROM nation ORDER BY id
SELECT profile::jsonb ->> 'age', profile::json #>> '{tags,0}', profile::jsonb @> '{"tags": ["a"]}', profile::jsonb ? 'age', (profile::jsonb)['tags'][1], jsonb_path_query_first(profile::jsonb, '$.age ? (@ > 30)'), profile::jsonb - 'tags', jsonb_build_object('id', id) FROM customer ORDER BY id
SELECT tag, count(*) FROM customer, jsonb_array_elements_text(profile::jsonb -> 'tags') AS tag GROUP BY tag ORDER BY 2 DESC, 1
SELECT json_agg(t ORDER BY id), max(row_to_json(t)::text) FROM (SELECT id, name FROM nation) t
SELECT to_jsonb(n) - 'extra_column' FROM nation n ORDER BY id
SELECT (home).city, (c.home).street, (c).name, (home).* FROM customer c WHERE (home).city = 'Lima' ORDER BY id
SELECT a.city FROM (SELECT array_agg(home) homes FROM customer) t, unnest(homes) a
SELECT (x).id, (x).name FROM (SELECT n AS x FROM nation n) t ORDER BY 1
SELECT (ROW(1, 'a')).f1, ROW(id, name) IS DISTINCT FROM ROW(1, 'Kenya') FROM nation ORDER BY id
SELECT array_agg(DISTINCT size ORDER BY size) FILTER (WHERE size > 2), (array_agg(id ORDER BY id))[2:3], array_to_string(array_agg(brand ORDER BY id), ','), cardinality(ARRAY[1] || 2), 3 = ANY (array_agg(id)), ARRAY[1, 2] && ARRAY[2], '{1,2}'::integer ARRAY FROM part
SELECT word, n FROM part, LATERAL regexp_split_to_table(name, ' ') WITH ORDINALITY AS w(word, n) ORDER BY id, n
SELECT daterange(placed, placed + 7, '[]') @> date '2023-01-01', upper(int4range(1, id + 1)), numrange(1, 5) * numrange(3, 9) FROM orders ORDER BY id
SELECT price::money, price::double precision, size::smallint::character varying(3), '1'::bit(3), 'a'::"char", '10.0.0.1'::inet << '10/8', point(1, 2) <-> point(3, 4), 1::boolean, 2 ^ 3, |/ 16, @ -2, 5 # 3, '1'::oid, int '1', timestamp(0) with time zone '2024-01-01 00:00Z', interval '1-2' year to month FROM part ORDER BY id
SELECT ts_rank(to_tsvector('english', name), q), ts_headline(name, q) FROM part, websearch_to_tsquery('english', 'green bolts') q WHERE to_tsvector('english', name) @@ q ORDER BY id
SELECT * FROM (VALUES (1, 'one'), (2, 'two')) AS t (num, letter) FULL JOIN nation ON nation.id = num ORDER BY nation.id
SELECT a, b FROM nation AS n (a, b) ORDER BY a OFFSET 1 ROW FETCH NEXT 2 ROWS ONLY
WITH RECURSIVE t(id, name) AS (SELECT id, name FROM nation WHERE id = 1 UNION ALL SELECT n.id, n.name FROM nation n, t WHERE n.parent_id = t.id) SEARCH DEPTH FIRST BY id SET place SELECT id, name FROM t ORDER BY place
WITH w AS MATERIALIZED (TABLE nation), v AS NOT MATERIALIZED (SELECT * FROM w) (SELECT id FROM v) EXCEPT ALL (SELECT 1) ORDER BY 1 LIMIT NULL
SELECT id, avg(id) OVER (ORDER BY placed RANGE BETWEEN '30 days' PRECEDING AND CURRENT ROW EXCLUDE CURRENT ROW) FROM orders ORDER BY id
SELECT x.* FROM xmltable('/r/a' PASSING CAST('<r><a n="1">x</a><a/></r>' AS xml) COLUMNS i FOR ORDINALITY, n int PATH '@n' DEFAULT 0, t text PATH '.') x
SELECT xpath('/a/text()', xmlparse(DOCUMENT '<a>b</a>'))::text, xmlconcat('<a/>', xmlpi(name p)), xml_is_well_formed_document('<a/>'), xml_is_well_formed_content('a')
SELECT name COLLATE "C" < 'L', num_nulls(parent_id), trunc(macaddr '12:34:56:78:90:ab'), macaddr8_set7bit('00:34:56:ab:cd:ef'), hashtextextended(name, 0), get_current_ts_config()::text FROM nation ORDER BY id
SELECT t.* FROM json_to_recordset('[{"a": 1, "b": "x"}]') AS t(a int, b text)
SELECT c.name, (SELECT count(*) FROM orders JOIN nation n ON n.id = c.nation_id), (SELECT max(x) FROM (SELECT c.balance AS x UNION SELECT 0) t), (WITH w AS (SELECT c.segment) TABLE w), (SELECT count(*) FROM json_each(c.profile::json)) FROM customer c GROUP BY c.id ORDER BY 1
SELECT textcat(name, '!'), textlen(name), dround(1.5), dpow(id, 2), jsonb('{}'), inet('10.0.0.1'), uuid('00000000-0000-0000-0000-000000000001') FROM nation ORDER BY id
