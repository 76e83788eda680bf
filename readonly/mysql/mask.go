package mysql

import "github.com/mcpguard/mcpguard/internal/sql/engine"

// emailPattern is engine.EmailPattern without its group and backtracking, on
// which a long value would exhaust the matcher and raise an error. It lists the
// ASCII that a domain may not have, since MariaDB compiles it for every query and
// is slow to compile a range over the rest of Unicode.
const emailPattern = `\A[^@\x20\t\r\n]++@[^\x01-\x2c\x2f\x3a-\x40\x5b-\x60\x7b-\x7f]++\z`

// maskExpression returns the SQL for a column under its mask. The result has a
// binary collation, so that DISTINCT and UNION compare just what is shown, and it
// mixes with columns of any other collation.
func maskExpression(column engine.BoundColumn) string {
	name := quoteName(column.Name)
	// Text is converted once, at the end: preparing these calls is much of what a
	// short query costs.
	text, bytes := name, "CAST("+toUTF8(name)+" AS BINARY)"
	switch upperASCII(column.Type[:nameLen(column.Type)]) {
	case "CHAR", "VARCHAR", "TINYTEXT", "TEXT", "MEDIUMTEXT", "LONGTEXT":
	case "BINARY", "VARBINARY", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB":
		// MySQL converts bytes that are not UTF-8 to NULL.
		text, bytes = "IF("+name+" IS NULL, NULL, IFNULL("+toUTF8(name)+", '?'))", name
	case "BIT":
		text = toUTF8(name + " + 0")
		bytes = "CAST(" + text + " AS BINARY)"
	default:
		text = toUTF8(name)
	}

	const redacted = "'" + engine.Redacted + "'"
	masked := "IF(" + name + " IS NULL, NULL, " + redacted + ")"
	switch column.Mask {
	case engine.Email:
		// Under a collation that ignores case, the pattern takes milliseconds to compile.
		masked = "CASE " + toUTF8(text) + " COLLATE utf8mb4_bin REGEXP " + quoteString(emailPattern) +
			" WHEN 1 THEN CONCAT(LEFT(" + text + ", 1), '***@', SUBSTRING_INDEX(" + text + ", '@', -1))" +
			" WHEN 0 THEN " + redacted + " END"
	case engine.Partial:
		masked = "IF(CHAR_LENGTH(" + text + ") > 4, CONCAT(LEFT(" + text + ", 2), '***', RIGHT(" + text + ", 2)), " +
			"LEFT('****', CHAR_LENGTH(" + text + ")))"
	case engine.Hash:
		masked = "SHA2(CONCAT(" + saltVariable + ", " + bytes + "), 256)"
	}
	return toUTF8(masked) + " COLLATE utf8mb4_bin"
}

func toUTF8(sql string) string { return "CONVERT(" + sql + " USING utf8mb4)" }
