package postgres

import "github.com/mcpguard/mcpguard/internal/sql/engine"

// functions are the built-ins whose result follows from their arguments, the
// clock or chance. None sleeps, locks, reads a file or a catalog, runs SQL or
// touches a setting. Some exist only in recent versions.
var functions = engine.WordSet(aggregateFunctions + mathFunctions + textFunctions + timeFunctions +
	arrayFunctions + jsonFunctions + searchFunctions + otherFunctions)

const aggregateFunctions = `
	any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or count every max min sum
	range_agg range_intersect_agg string_agg
	corr covar_pop covar_samp regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope
	regr_sxx regr_sxy regr_syy stddev stddev_pop stddev_samp variance var_pop var_samp
	mode percentile_cont percentile_disc
	row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value
`

const mathFunctions = `
	abs cbrt ceil ceiling degrees div erf erfc exp factorial floor gamma gcd lcm lgamma ln log log10
	min_scale mod pi pow power radians random random_normal round scale sign sqrt trim_scale trunc width_bucket
	dexp dlog1 dlog10 dpow dround dsqrt dtrunc
	acos acosd acosh asin asind asinh atan atan2 atan2d atand atanh
	cos cosd cosh cot cotd sin sind sinh tan tand tanh
`

const textFunctions = `
	ascii bit_count bit_length btrim casefold char_length character_length chr concat concat_ws
	convert convert_from convert_to crc32 crc32c decode encode format get_bit get_byte hashtext hashtextextended initcap
	is_normalized left length like_escape lower lpad ltrim md5 normalize octet_length overlay
	parse_ident position quote_ident quote_literal quote_nullable
	regexp_count regexp_instr regexp_like regexp_match regexp_matches regexp_replace
	regexp_split_to_array regexp_split_to_table regexp_substr
	repeat replace reverse right rpad rtrim set_bit set_byte sha224 sha256 sha384 sha512
	similar_to_escape split_part starts_with string_to_array string_to_table strpos substr substring
	textcat textlen to_ascii to_bin to_char to_hex to_number to_oct translate unistr upper
`

const timeFunctions = `
	age clock_timestamp date_add date_bin date_part date_subtract date_trunc extract isfinite
	justify_days justify_hours justify_interval make_date make_interval make_time make_timestamp
	make_timestamptz now overlaps statement_timestamp timeofday timezone to_date to_timestamp
	transaction_timestamp
`

const arrayFunctions = `
	array_append array_cat array_dims array_fill array_length array_lower array_ndims array_position
	array_positions array_prepend array_remove array_replace array_reverse array_sample array_shuffle
	array_sort array_to_string array_upper cardinality generate_series generate_subscripts trim_array unnest
	daterange int4range int8range numrange tsrange tstzrange
	datemultirange int4multirange int8multirange nummultirange tsmultirange tstzmultirange multirange
	isempty lower_inc lower_inf range_merge upper_inc upper_inf
`

const jsonFunctions = `
	array_to_json row_to_json to_json to_jsonb
	json_agg json_agg_strict json_array_elements json_array_elements_text json_array_length
	json_build_array json_build_object json_each json_each_text json_extract_path json_extract_path_text
	json_object json_object_agg json_object_agg_strict json_object_agg_unique json_object_agg_unique_strict
	json_object_keys json_populate_record json_populate_recordset json_strip_nulls
	json_to_record json_to_recordset json_typeof
	jsonb_agg jsonb_agg_strict jsonb_array_elements jsonb_array_elements_text jsonb_array_length
	jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text jsonb_extract_path jsonb_extract_path_text
	jsonb_object jsonb_object_agg jsonb_object_agg_strict jsonb_object_agg_unique jsonb_object_agg_unique_strict
	jsonb_object_keys jsonb_populate_record jsonb_populate_recordset jsonb_strip_nulls
	jsonb_to_record jsonb_to_recordset jsonb_typeof
	jsonb_concat jsonb_contained jsonb_contains jsonb_delete jsonb_delete_path jsonb_exists jsonb_exists_all
	jsonb_exists_any jsonb_insert jsonb_pretty jsonb_set jsonb_set_lax
	jsonb_path_exists jsonb_path_match jsonb_path_query jsonb_path_query_array jsonb_path_query_first
	jsonb_path_exists_tz jsonb_path_match_tz jsonb_path_query_tz jsonb_path_query_array_tz jsonb_path_query_first_tz
`

// ts_stat and ts_rewrite are absent because they run SQL given as a string.
const searchFunctions = `
	array_to_tsvector get_current_ts_config json_to_tsvector jsonb_to_tsvector numnode phraseto_tsquery plainto_tsquery querytree
	setweight strip to_tsquery to_tsvector ts_delete ts_filter ts_headline ts_rank ts_rank_cd
	tsquery_phrase tsvector_to_array websearch_to_tsquery
`

const otherFunctions = `
	cash_words num_nonnulls num_nulls enum_first enum_last enum_range pg_size_pretty pg_size_bytes
	gen_random_uuid uuid_extract_timestamp uuid_extract_version uuidv4 uuidv7
	abbrev broadcast family host hostmask inet_merge inet_same_family macaddr8_set7bit masklen netmask network set_masklen
	area bound_box box center circle diagonal diameter height isclosed isopen line lseg npoints path
	ishorizontal isparallel isperp isvertical pclose point polygon popen radius slope width
	xmlagg xmlcomment xmlexists xml_is_well_formed xml_is_well_formed_content xml_is_well_formed_document xmltext xpath xpath_exists
	bool bpchar cidr date float4 float8 int2 int4 int8 interval money name numeric text time timestamp timestamptz timetz varchar
	bytea inet jsonb macaddr macaddr8 uuid varbit xml
`

// sessionFunctions describe the server or the session. They change nothing, so
// the connection admits them; a policy does so only if it names them.
var sessionFunctions = engine.WordSet(`
	col_description current_database current_schema current_schemas current_setting format_type
	has_column_privilege has_database_privilege has_schema_privilege has_table_privilege obj_description
	pg_backend_pid pg_collation_for pg_column_size pg_database_size pg_get_constraintdef pg_get_expr
	pg_get_indexdef pg_get_userbyid pg_get_viewdef pg_indexes_size pg_is_in_recovery pg_postmaster_start_time
	pg_relation_size pg_table_is_visible pg_table_size pg_total_relation_size pg_typeof to_regclass version
	current_catalog current_role current_user session_user system_user user
`)

// namedResults are the functions whose result columns have names of their own.
var namedResults = map[string][]string{
	"json_array_elements":       {"value"},
	"json_array_elements_text":  {"value"},
	"jsonb_array_elements":      {"value"},
	"jsonb_array_elements_text": {"value"},
	"json_each":                 {"key", "value"},
	"json_each_text":            {"key", "value"},
	"jsonb_each":                {"key", "value"},
	"jsonb_each_text":           {"key", "value"},
}

// types are what a query under a policy may cast to. The reg* types are absent
// because they look names up in the catalog, and so is every table's row type.
var types = engine.WordSet(`
	bit bool box bpchar bytea char cidr circle date float4 float8 inet int2 int4 int8 interval json jsonb
	jsonpath line lseg macaddr macaddr8 money name numeric oid path point polygon regconfig text time timestamp
	timestamptz timetz tsquery tsvector uuid varbit varchar xml
	daterange int4range int8range numrange tsrange tstzrange
	datemultirange int4multirange int8multirange nummultirange tsmultirange tstzmultirange
`)

// operators are the built-in ones, under the names the parser gives them.
var operators = engine.WordSet(`
	= <> < <= > >= + - * / % ^ |/ ||/ @ & | # ~ << >> || ^@
	~~ ~~* !~~ !~~* ~* !~ !~* ~<~ ~<=~ ~>=~ ~>~
	-> ->> #> #>> #- @> <@ ? ?| ?& @? @@ @@@ !! && &< &> -|- <<= >>=
	<-> @-@ ## <<| |>> &<| |&> <^ >^ ?# ?- ?-| ?|| ~=
`)

// systemColumns exist on every table, and tell where and when a row was written.
var systemColumns = engine.WordSet("ctid xmin xmax cmin cmax tableoid")

// rowFunctions are the built-ins outside the list that take any row, so that
// u.name calls them.
var rowFunctions = engine.WordSet(`
	pg_collation_for pg_column_compression pg_column_size pg_column_toast_chunk_id pg_typeof
	any_out anycompatible_out anycompatiblenonarray_out anyelement_out anynonarray_out
	hash_record record_out record_send pg_restore_attribute_stats pg_restore_relation_stats
`)

// ungroupable are the types that have no equality.
var ungroupable = engine.WordSet("box circle json jsonpath line lseg path point polygon xml")

// takesAnyType holds the functions that give an argument no type.
var takesAnyType = engine.WordSet("concat concat_ws format json_build_array json_build_object jsonb_build_array jsonb_build_object num_nonnulls num_nulls")
