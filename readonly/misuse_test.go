package readonly_test

import (
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/readonly"
)

func TestUsesOfAMaskAreAllowedFlaggedOrRefused(t *testing.T) {
	e := newPaperEngine(t)
	users := table("users", "id name email phone card nocase")
	users.PrimaryKey, users.Columns[5].ExactText = []string{"id"}, false
	e.has(users)
	r := e.reader(t, mainOnly(readonly.SchemaPolicy{Allow: []string{"users"}, LookupColumns: []string{"email"}, Masks: map[string]readonly.Mask{
		"email": readonly.MaskEmail, "phone": readonly.MaskPartial, "card": readonly.MaskHash, "nocase": readonly.MaskHash,
	}}))
	for want, queries := range map[string][]string{
		"allowed": {
			"SELECT * FROM users", "SELECT count(phone) FROM users WHERE phone IS NULL", "SELECT card FROM users GROUP BY card",
			"SELECT 1 FROM users a JOIN users b USING (card)", "SELECT phone FROM users GROUP BY id, phone", "SELECT DISTINCT id, phone FROM users",
			"SELECT 1 FROM users WHERE email = 'a' OR email IN ('b', 'c')", "SELECT phone FROM users UNION ALL SELECT name FROM users",
		},
		"flagged": {
			"SELECT name || phone FROM users", "SELECT coalesce(phone, '') FROM users", "SELECT CASE WHEN id = 1 THEN phone END FROM users",
			"SELECT DISTINCT phone FROM users", "SELECT phone FROM users UNION SELECT name FROM users",
			"SELECT 1 FROM users a JOIN users b USING (nocase)", "SELECT count(DISTINCT nocase) FROM users",
		},
		"refused": {
			"SELECT lower(phone) FROM users", "SELECT 1 FROM users WHERE phone = 'a'", "SELECT 1 FROM users WHERE email > 'a'",
			"SELECT 1 FROM users WHERE card = 'a'", "SELECT 1 FROM users ORDER BY card", "SELECT 1 FROM users GROUP BY name, phone",
			"SELECT name || phone FROM users ORDER BY 1", "SELECT (SELECT name || phone FROM users)", "SELECT 1 FROM users a JOIN users b USING (phone)",
		},
	} {
		for _, query := range queries {
			got, reply := "allowed", sent(t.Context(), r, query)
			if strings.HasPrefix(reply, "sql_") {
				got = "refused"
			} else if strings.Contains(reply, "notice: ") {
				got = "flagged"
			}
			if got != want || got == "refused" && !strings.Contains(reply, "is masked") {
				t.Errorf("%s is %s, want %s: %s", query, got, want, reply)
			}
		}
	}
}
