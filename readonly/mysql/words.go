package mysql

import "github.com/mcpguard/mcpguard/internal/sql/engine"

// wordSet has upper-case keys, as tokens do.
func wordSet(words string) map[string]bool { return engine.WordSet(upperASCII(words)) }

// commonFunctions are harmless and built into every supported server, so a
// stored function cannot take their place.
var commonFunctions = wordSet(`
	avg bit_and bit_or bit_xor count group_concat json_arrayagg json_objectagg max min
	std stddev stddev_pop stddev_samp sum var_pop var_samp variance
	cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number

	cast coalesce convert greatest if ifnull isnull least nullif

	abs acos asin atan atan2 bit_count ceil ceiling conv cos cot crc32 degrees exp floor ln log log10
	log2 mod pi pow power radians rand round sign sin sqrt tan truncate

	ascii bin bit_length char char_length character_length charset coercibility collation concat
	concat_ws elt export_set extractvalue field find_in_set format from_base64 hex insert instr lcase
	left length locate lower lpad ltrim make_set mid oct octet_length ord position quote regexp_instr
	regexp_replace regexp_substr repeat replace reverse right rpad rtrim sha2 soundex space strcmp
	substr substring substring_index to_base64 trim ucase unhex updatexml upper weight_string

	adddate addtime convert_tz curdate current_date current_time current_timestamp curtime date
	date_add date_format date_sub datediff day dayname dayofmonth dayofweek dayofyear extract from_days
	from_unixtime get_format hour last_day localtime localtimestamp makedate maketime microsecond
	minute month monthname now period_add period_diff quarter sec_to_time second str_to_date subdate
	subtime sysdate time time_format time_to_sec timediff timestamp timestampadd timestampdiff to_days
	to_seconds unix_timestamp utc_date utc_time utc_timestamp week weekday weekofyear year yearweek

	json_array json_array_append json_array_insert json_contains json_contains_path json_depth
	json_extract json_insert json_keys json_length json_merge_patch json_merge_preserve json_object
	json_quote json_remove json_replace json_search json_set json_type json_unquote json_valid

	aes_decrypt aes_encrypt compress uncompress uncompressed_length inet_aton inet_ntoa inet6_aton inet6_ntoa
	is_ipv4 is_ipv4_compat is_ipv4_mapped is_ipv6 uuid version`)

// optionalFunctions are harmless, but some server or version lacks each of them
// and would call a stored function of that name.
var optionalFunctions = wordSet(`
	any_value grouping rollup median percentile_cont percentile_disc nvl nvl2 decode_oracle
	add_months months_between to_char to_date to_number trunc
	chr crc32c format_bytes format_pico_time lengthb md5 natural_sort_key regexp_like sformat sha sha1
	name_const random_bytes sys_guid bin_to_uuid is_uuid uuid_to_bin uuid_v4 uuid_v7

	json_array_intersect json_compact json_detailed json_equals json_exists json_key_value json_loose
	json_merge json_normalize json_object_filter_keys json_object_to_array json_overlaps json_pretty
	json_query json_schema_valid json_schema_validation_report json_storage_free json_storage_size
	json_table json_value column_check column_exists column_json column_list

	point linestring polygon multipoint multilinestring multipolygon geometrycollection
	mbrcontains mbrcoveredby mbrcovers mbrdisjoint mbrequals mbrintersects mbroverlaps mbrtouches mbrwithin
	st_area st_asbinary st_asgeojson st_astext st_aswkb st_aswkt st_buffer st_centroid st_contains
	st_convexhull st_crosses st_difference st_dimension st_disjoint st_distance st_distance_sphere
	st_endpoint st_envelope st_equals st_exteriorring st_geohash st_geometryn st_geometrytype
	st_geomfromgeojson st_geomfromtext st_geomfromwkb st_interiorringn st_intersection st_intersects
	st_isclosed st_isempty st_issimple st_isvalid st_latitude st_length st_linefromtext st_longitude
	st_makeenvelope st_numgeometries st_numinteriorrings st_numpoints st_overlaps st_pointfromtext
	st_pointn st_polyfromtext st_simplify st_srid st_startpoint st_symdifference st_touches
	st_transform st_union st_within st_x st_y
	st_boundary st_collect st_frechetdistance st_geomcollfromtext st_geomcollfromwkb st_geometrycollectionfromtext
	st_geometrycollectionfromwkb st_geometryfromtext st_geometryfromwkb st_hausdorffdistance st_isring
	st_latfromgeohash st_linefromwkb st_lineinterpolatepoint st_lineinterpolatepoints st_linestringfromtext
	st_linestringfromwkb st_longfromgeohash st_mlinefromtext st_mlinefromwkb st_mpointfromtext st_mpointfromwkb
	st_mpolyfromtext st_mpolyfromwkb st_multilinestringfromtext st_multilinestringfromwkb st_multipointfromtext
	st_multipointfromwkb st_multipolygonfromtext st_multipolygonfromwkb st_numinteriorring st_pointatdistance
	st_pointfromgeohash st_pointfromwkb st_pointonsurface st_polyfromwkb st_polygonfromtext st_polygonfromwkb
	st_buffer_strategy st_relate st_swapxy st_validate
	area asbinary astext aswkb aswkt centroid geomfromtext geomfromwkb glength pointfromtext x y

	string_to_vector vector_dim vector_to_string vec_distance_cosine vec_distance_euclidean
	vec_fromtext vec_totext`)

// sessionFunctions describe the connection. A handler may ask; a model may not.
var sessionFunctions = wordSet(`connection_id current_role current_user database found_rows schema
	session_user system_user user`)

// syntaxWords are reserved, and can stand before an operand or a parenthesis
// without being a function.
var syntaxWords = wordSet(`all and as between binary both by case collate distinct distinctrow div else
	except exists for from having high_priority in index intersect interval join key leading like match
	not on or partition regexp rlike select sql_big_result sql_calc_found_rows sql_small_result
	straight_join then trailing union using values when where xor

	bigint character dec decimal double float int integer mediumint numeric real smallint tinyint
	varbinary varchar`)

// syntaxAfter maps a word that can stand before a parenthesis, but that a server
// may also take for a stored function, to the tokens after which it is syntax.
// The empty key stands for a literal or a quoted name.
var syntaxAfter = map[string][]string{
	"AGAINST": {")"},
	"ANY":     comparisons,
	"SOME":    comparisons,
	"COLUMNS": {""},
	"GROUP":   {"WITHIN"},
	"LATERAL": {",", "JOIN", "FROM"},
	"OF":      {"MEMBER"},
	"OVER":    {")", "NULLS", "FIRST"},
}

// takesType holds the words whose parentheses can hold a type such as DATETIME(3).
var takesType = wordSet(`cast columns convert json_value`)

// columnTypes are not reserved, and take arguments among the COLUMNS of JSON_TABLE.
var columnTypes = wordSet(`bit blob enum nvarchar text`)

var comparisons = []string{"=", "<", ">", "<=", ">=", "<>", "!="}

// writeWords are reserved, and appear in no plain read.
var writeWords = wordSet(`delete into lock procedure update`)

// otherStatements start a statement that is not a query.
var otherStatements = wordSet(`alter analyze backup begin binlog cache call change check checksum clone
	commit copy create deallocate declare delete desc describe do drop execute explain flush get grant
	handler help import insert install kill load lock merge optimize prepare purge release rename repair
	replace reset resignal restart revoke rollback savepoint set show shutdown signal start stop truncate
	uninstall unlock update use xa`)

var timeUnits = wordSet(`microsecond second minute hour day week month quarter year second_microsecond
	minute_microsecond minute_second hour_microsecond hour_second hour_minute day_microsecond day_second
	day_minute day_hour year_month`)
