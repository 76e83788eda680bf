package redact_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/guard/redact"
)

// wantHidden fills the § of each text with a secret, alone and inside JSON.
func wantHidden(t *testing.T, kind, secret string, texts ...string) {
	t.Helper()
	r := newRedactor(t, redact.Options{Secrets: true})
	for _, text := range texts {
		given, want := strings.ReplaceAll(text, "§", secret), strings.ReplaceAll(text, "§", "[REDACTED:"+kind+"]")
		wantText(t, r, given, want)
		wantText(t, r, `{"content":`+quoted(given)+`}`, `{"content":`+quoted(want)+`}`)
		wantText(t, r, want, want)
	}
}

func wantUnchanged(t *testing.T, texts ...string) {
	t.Helper()
	r, m := newRedactor(t, redact.Options{Secrets: true}), newMint(20)
	for _, text := range texts {
		text = m.fill(text)
		wantText(t, r, text, text)
		wantText(t, r, quoted(text), quoted(text))
	}
}

// In these places a word is a password too.
var settings = []string{
	"DB_PASSWORD=§", "A=1\r\nDB_PASSWORD=§\r\nB=2", "export PGPASSWORD='§'", `SMTP_PASS="§" # mail`, "  - MYSQL_PWD=§\n", "12\tDB_PASSWORD_PROD=§\n",
	"+DB_PASSWORD=§\n", ".env:3:DB_PASSWORD=§\n", "docker run -e DB_PASSWORD=§ shop", "spring.datasource.password=§\n", "[client]\npassword=§\n",
	"https://example.com/login?password=§", "jdbc:postgresql://db/shop?user=app&password=§&ssl=true", "(see https://example.com/?pwd=§)",
	"Server=db;User Id=app;Password=§;Encrypt=true", "Password=§;Server=db", `"Server=db; Pwd=§"`, "mysql --password=§ shop",
	"  POSTGRES_PASSWORD: §\n", `{"DB_PASSWORD": "§"}`, "curl -u app:§ https://example.com", "curl --user 'app:§' https://example.com",
	"  db.password=§\n", "     3\tdb.password=§\n", "+db.password=§\n", "app.properties:3:db.password=§\n", "host=db password=§ dbname=shop", "PW=§",
	"DB: ${POSTGRES_PASSWORD:-§}", "url: ${db.password:§}", "requirepass §\n", "const pw = process.env.DB_PASSWORD || '§';", `os.getenv("DB_PASSWORD") or "§"`,
	"define( 'DB_PASSWORD', '§' );", `{"Name":"DB_PASSWORD","Type":"SecureString","Value":"§"}`,
	"DSN=shop:§@tcp(db:3306)/shop", "jdbc:oracle:thin:shop/§@db:1521/x", "db:5432:shop:shop:§\n", "mysql -u root -p'§' shop", "mysqldump -uroot -p§ shop",
	"CREATE USER 'shop'@'%' IDENTIFIED BY '§';", "alter user shop identified with caching_sha2_password by '§';",
}

func TestPasswordsByTheirNames(t *testing.T) {
	m := newMint(21)
	for _, password := range []string{"sunshine", "hunter2", "Tr0ub4dor!3", m.fill("<20a>"), m.fill("<32h>")} {
		wantHidden(t, "password", password, settings...)
	}
	for _, password := range []string{"hunter2", "Tr0ub4dor!3", m.fill("<20a>")} {
		wantHidden(t, "password", password,
			"password: §\n", "password = §\n", `password = "§"`, `dbPassword := "§"`, `'password' => '§',`, `{"a": {"password": "§"}}`,
			"Server=db; Password = §; Pooling=no", "mysqldump -p§ shop", `command: ["redis-server", "--requirepass", "§"]`,
			"{\"args\": [\n  \"--password\",\n  \"§\",\n  \"shop2eu\"\n]}", "<password>§</password>", `<add key="Password" value="§" />`, "mysql --password § shop",
			"- name: DB_PASSWORD\n  value: §\n", `[{"name":"DB_PASSWORD","value":"§"}]`, `os.Setenv("DB_PASSWORD", "§")`,
			`config["password"] = "§"`, `let password: string = "§";`, "CREATE ROLE app PASSWORD '§';")
	}
	wantHidden(t, "password", `a;b&c"d(e\f#1`, "DB_PASSWORD=§\nB=2")
	wantHidden(t, "password", "correct horse battery staple", `DB_PASSWORD="§"`, "DB_PASSWORD=§\nB=2", "Server=db;Password=§;")
	for _, password := range []string{"kT9(xq!2", "Pass(word)9", "aB3[x9", "Summer-2024", "correct-horse-battery", "supersecret"} {
		wantHidden(t, "password", password, "DB_PASSWORD=§", `{"password":"§"}`)
	}
	wantHidden(t, "password", "hunter2", "PGPASSWORD=§ psql shop", "ENV DB_PASSWORD §", "machine db login app password §",
		"password=§;user=app", "password=§&user=app", "?a=b&amp;password=§&amp;c=d", `Server=db;Password="§";`)
	wantHidden(t, "password", "{p@ss;w0rd}", "Uid=app;Pwd=§;")
	wantHidden(t, "password", "837261", "DB_PASSWORD=§", "?password=§")
	for _, password := range []string{"Xk9'mP2vL7q", "Xk9<mP2vL7q", "Blume(2024)"} {
		wantHidden(t, "password", password, "DB_PASSWORD=§\n", "Server=db;Password=§;", "Password=§;Server=db", "mysql --password=§ shop")
	}
	for _, password := range []string{"SuperSecret", "12345678", "pässwört99"} {
		wantHidden(t, "password", password, "  POSTGRES_PASSWORD: §\n", `{"DB_PASSWORD":"§"}`)
	}
	wantHidden(t, "password", "hunter2", `[{"password":"§"},{"name":"DB_PASSWORD"},{"value":"shop2eu"}]`, `{"password":"§","flag":"--password","host":"shop2eu"}`)
	wantHidden(t, "password", "hunter2", "Server=db;Password=§<br>", "connect('Server=db;Password=§');")
}

func TestTokensByTheirNames(t *testing.T) {
	m := newMint(22)
	for _, form := range []string{"<32h>", "<24a>", "<43B>=", "<8h>-<4h>-<4h>-<4h>-<12h>"} {
		wantHidden(t, "secret", m.fill(form),
			"API_KEY=§", "STRIPE_KEY=§", "SECRET_KEY_BASE=§", "CLIENT_SECRET: §", "//registry.example.com/:_authToken=§", `{"access_token":"§"}`,
			`apiKey = "§"`, "X-Api-Key: §\r\n", "https://example.com/?api_key=§&a=b", "https://example.com/f?sv=2024&sig=§", "Cookie: theme=dark; sid=§",
			`{"Cookie":"a=b; sid=§"}`, `{"Set-Cookie":["sid=§; Path=/"]}`, "{\"X-Api-Key\": [\n  \"§\",\n  \"§\"\n]}",
			"JWT=§", "PAT=§", "SALT=§", "?signature=§", "?a=b&X-Amz-Signature=§", "CODECOV_UPLOAD_TOKEN=§", "RENDER_TOKEN=§")
		wantHidden(t, "authorization", m.fill(form), "Authorization: Bearer §", `{"Authorization": "Token §"}`, "sent bearer § to it",
			"Authorization: OAuth §", "Authorization: Api-Key §", "Authorization: Splunk §", "authorization: basic  §", "Authorization:\tKey\t§",
			`{"Authorization":["Splunk §"]}`, `http.Header{"Authorization": {"Token §"}}`)
	}
	wantHidden(t, "secret", "sunshine", "JWT_SECRET=§")
	wantHidden(t, "secret", "super-secret-token", "API_TOKEN=§")
	wantHidden(t, "authorization", base64.StdEncoding.EncodeToString([]byte("app:sunshine")),
		"Authorization: Basic §\r\n", `-H "proxy-authorization: basic §"`, `{"Authorization":"Basic §"}`, `h.Set("Authorization", "Basic §")`)
}

func TestCodeAroundSuchNamesStays(t *testing.T) {
	wantUnchanged(t,
		`z.url=e=>z.add(Qa(e)),z.jwt=e=>z.add(Ub(mS,e)),z.v4=e=>z.add(Cb(Wi,e))});function d(e){}`,
		`password = os.getenv("X")`, `DB_PASSWORD=os.environ["X"]`, "DB_PASSWORD=process.env.DB_PASSWORD", "password = config['password']",
		"DB_PASSWORD=${DB_PASSWORD}", "DB_PASSWORD=$DB_PASSWORD", "DB_PASSWORD=$(cat /run/secrets/db)", "DB_PASSWORD=`cat a`", "DB_PASSWORD=%PW%",
		"password: ${{ secrets.DB }}", `password: "{{ vault_pw }}"`, "password: !Ref Pw2", "DB_PASSWORD=\nDB_USER=app1", "password= user=app123",
		"connect(user=user, password=password)", "def f(password=None):", "    password=pw,\n", "Password: cfg.S3Pass,", "Password: hash256,", "password: string;", "DB_PASSWORD: str",
		`"Server=db;Password=" + password + ";"`, `append(env, "PWD="+dir)`, `f"?password={password}"`, `"?password=%s"`, "pwd := getwd()", "secret := make([]byte, 48)",
		`{"password": "Passwort"}`, `{"password": "Enter 8 characters"}`, `{"password": "^1.2.3"}`, `{"generate-password": "1.7.1-rc1"}`, `RESET_PASSWORD: "password"`, `["password","address2"]`,
		`{"password":null,"a":["address2"]}`, `{"type":"password","label2":1}`, "--- PASS: TestBase64 (0.00s)", "PWD=/home/ann", "PASSWORD_FILE=/run/a1", "PASSWORD_MIN_LENGTH=1024",
		"USE_PASSWORD=true", "MAX_TOKENS=40960", "TOKEN_URL=https://example.com/<24a>", "PUBLIC_KEY=<43B>=", "secret: tls-cert", "secretName: tls2-cert2",
		`{"key":"<32h>"}`, `{"next_page_token":"<40a>"}`, `{"NextToken":"<40a>"}`, "?pageToken=<40a>", `{"token":"0x<40h>"}`, "badge.svg?token=<10a>",
		"Authorization: Bearer <token>", "Authorization: Bearer $TOKEN", "Authorization: Bearer YOUR_TOKEN_HERE", "Basic authentication is simple", "the token <40h>",
		"docker run -u 1000:1000 shop", "find /var/lib/mysql -print", "docker run --name mysql -p3306:3306 mysql", "mysql -u root -p shop", "tar -pxzf2 a",
		"a node is identified by 'name' here", "127.0.0.1:5432:5432", "a.log:5432:error:disk:full again", "DSN=shop:${PW}@tcp(db)/shop",
		"${DB_PASSWORD:?missing}", "${DB_PASSWORD:-}", "${TOKEN:0:4}", `["--password","--verbose2"]`, `{"flag":"--password","host":"shop2eu"}`, `[{"name":"DB_PASSWORD"},{"value":"shop2eu"}]`, `{"a":{"password":["x"]},"b":["shop2eu"]}`,
		"url.password = utf8PercentEncodeString(password, set)", "user.password = pbkdf2Sync(password, salt)", "write('mysql_native_password', 'latin1')",
		"/(proxyPassword=)([^&]+)/gi", ";t.onToken=function(e){return e}", `AuthSha2Password = "sha2_password"`, `RESET_PASSWORD = "ResetPassword"`, `password: "required|min:8"`,
		"DB_PASSWORD=getpass()", "DB_PASSWORD=read_secret(name)", `DB_PASSWORD=env("X")`, "DB_PASSWORD: SecretStr", "DB_PASSWORD: hashed,", "connect(\n    password=hashed\n)",
		"Authorization: requires oauth2-login", `Authorization: OAuth oauth_consumer_key="shop"`,
	)
}

func TestHandlesAndNamesStay(t *testing.T) {
	wantUnchanged(t,
		"?$skiptoken=<24a>", "?$deltatoken=<24a>", "?pagetoken=<24a>", `{"nexttoken":"<24a>"}`, `{"nextpagetoken":"<24a>"}`,
		`{"after_token":"<24a>"}`, `{"file_token":"<24a>"}`, `{"folder_token":"<24a>"}`, "PublicKeyToken=<16h>",
		"existingSecret: postgres-auth-v2", "SMTP_AUTH=cram-md5", "?require_auth=scram-sha-256", `{"@inquirer/password": "workspace:*"}`,
		"PWD=/home/josé/src", `PWD=D:\shop2`, `{"password": "Contraseña"}`, `{"password": "密码至少8位"}`,
	)
}

func TestExamplesAndStandInsStay(t *testing.T) {
	const awsID, awsSecret = "AKIA" + "IOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCYEXAMPLEKEY"
	texts := []string{
		awsID, "aws_secret_access_key = " + awsSecret, `{"SecretAccessKey":"` + awsSecret + `"}`, "AWS_SECRET_ACCESS_KEY=" + awsSecret,
		"ghp_" + strings.Repeat("x", 36), "AKIA" + strings.Repeat("X", 16), "sk_test_" + strings.Repeat("0", 24), "AIzaSy" + strings.Repeat("X", 33),
		"sk-ant-api03-" + strings.Repeat("your-api-key-goes-here", 2), "glpat-" + "REPLACE_WITH_YOUR_TOKEN",
		"hooks.slack.com/services/T00000000/B00000000/" + strings.Repeat("X", 24),
		`{"SecretAccessKey":"z` + awsSecret + `"}`, "https://x-access-token:GITHUB_TOKEN@example.com/a", sampleJWT(`{"sub":"1234567890","name":"John Doe","iat":1516239022}`),
	}
	for standIn := range strings.FieldsSeq("your-password-here YOUR_PASSWORD yourpassword <password> [password] changeme CHANGE_ME mysecretpassword example xxxxxx ******** postgres") {
		texts = append(texts, "postgres://shop:"+standIn+"@db/shop", "DB_PASSWORD="+standIn, "?password="+standIn)
	}
	wantUnchanged(t, texts...)
	d := newDesk("")
	client := d.connect(t, redact.Guard(redact.Options{Secrets: true}))
	for _, text := range texts {
		client.OK("write", `{"body":`+quoted(text)+`}`)
	}
}

func sampleJWT(claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims)) + newMint(24).fill(".<43b>")
}

func TestAPlainPasswordInAURLIsHiddenButMayBeSent(t *testing.T) {
	const address = "postgres://app:§@localhost/app"
	d := newDesk("")
	client := d.connect(t, redact.Guard(redact.Options{Secrets: true}))
	for password, writes := range map[string]bool{"secret": true, "dev": true, "randompassword": true, newMint(25).fill("<12a>7"): false} {
		wantHidden(t, "url_password", password, address)
		result := client.Call("write", `{"body":"`+strings.ReplaceAll(address, "§", password)+`"}`)
		if result.IsError == writes {
			t.Errorf("%s: refused is %t", password, result.IsError)
		}
	}
}

func TestAMarkDoesNotMakeATokenAnExample(t *testing.T) {
	r, token := newRedactor(t, redact.Options{Secrets: true}), newMint(23).token()
	for _, mark := range []string{"EXAMPLE", "_example", "_your_token_here", strings.Repeat("x", 40)} {
		wantText(t, r, token+mark, "[REDACTED:github_token]")
	}
}

func TestAPasswordMayBeSentButNotItsPlaceholder(t *testing.T) {
	d := newDesk("DB_PASSWORD=hunter2")
	client := d.connect(t, redact.Guard(redact.Options{Secrets: true}))
	client.OK("write", `{"password":"hunter2","body":"DB_PASSWORD=hunter2"}`)
	client.Call("write", `{"body":`+quoted(client.OK("text", `{}`))+`}`)
	if d.writes.Load() != 1 {
		t.Error("the placeholder was written back")
	}
	d.wantRecorded(t, `"body":"DB_PASSWORD=[REDACTED:password]"`, "hunter2")
}
