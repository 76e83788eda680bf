package policyfile_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// newSite returns a folder with the folders conf and data. In data, up is a link to conf.
func newSite(t *testing.T) string {
	site := must(filepath.EvalSymlinks(t.TempDir()))
	testenv.Files(t, site, map[string]string{"conf/server.js": "", "conf/docs/a": "", "data/a": ""})
	testenv.Symlink(t, "../conf", filepath.Join(site, "data", "up"))
	return site
}

// loadIn loads a policy as site/conf/p.yaml.
func loadIn(t *testing.T, site, policy string) error {
	return loadOnly(write(t, filepath.Join(site, "conf", "p.yaml"), "version: 1\n"+policy))
}

func loadOnly(path string) error {
	file, err := policyfile.Load(path, &policyfile.Options{Logger: slog.New(slog.DiscardHandler), NoAudit: true})
	if err != nil {
		return err
	}
	return file.Close()
}

// wantLoads takes the words that each policy's error must have, or "" if it must load. ~ is the site.
func wantLoads(t *testing.T, cases map[string]string) {
	t.Helper()
	site := newSite(t)
	for policy, want := range cases {
		err := loadIn(t, site, policy)
		got := filepath.ToSlash(strings.ReplaceAll(fmt.Sprint(err), site, "~"))
		if (err == nil) != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s\nwant %q", policy, got, want)
		}
	}
}

const (
	serverOnConf = "servers: {files: {command: [srv, .]}}\n"
	serverOnData = "servers: {files: {command: [srv, ../data]}}\n"
	editTool     = "tools:\n  edit: {capability: files, operation: write, resources: ['file:{path}']}\n"
	readTool     = "tools:\n  read: {capability: files, operation: read, resources: ['file:{path}']}\n"
)

// granting is a grant of every operation, with some more keys.
func granting(keys string) string {
	return "[{capabilities: [files], operations: [read, search, write, delete], " + keys + "}]\n"
}

func TestOwnFilesInAServersFolder(t *testing.T) {
	const edit, docsOnly = "tools: {edit: {}}\n", "root: .\ngrants: [{capabilities: [files], operations: [read, write], resources: ['file:docs/**']}]\n"
	wantLoads(t, map[string]string{
		serverOnConf + edit:                                          `line 2: the policy ~/conf/p.yaml lies in ~/conf, which the command of the server "files" names, and no grant keeps tools.edit from it`,
		serverOnConf + "tools: {}":                                   "lies in ~/conf,",
		serverOnConf + edit + "unsafe_own_files_in_reach: true":      "",
		"servers: {a: {command: [srv, ..]}}\n" + edit:                "lies in ~,",
		"servers: {a: {command: [srv, ../data/up]}}\n" + edit:        "lies in ~/conf,",
		"servers: {a: {command: [srv, ../data/up/..]}}\n" + edit:     "lies in ~,",
		"servers: {a: {command: [./srv, server.js, docs]}}\n" + edit: "",

		serverOnData + edit: "",
		serverOnData + edit + "pins: ../data/tools.lock":                         "the lock file ~/data/tools.lock lies in ~/data,",
		serverOnData + edit + "state: ../data/new/s.db":                          "the state ~/data/new/s.db lies in ~/data,",
		serverOnData + edit + "audit: ../data/a.jsonl":                           "the audit log ~/data/a.jsonl lies in ~/data,",
		serverOnData + edit + "audit: {path: a.jsonl, signing_key: ../data/key}": "signing key ~/data/key lies in ~/data,",
		serverOnData + edit + "state: {url: 'rediss://r', ca_file: ../data/ca}":  "ca_file ~/data/ca lies in ~/data,",
		serverOnData + edit + "audit: ../data/up/a.jsonl":                        "the audit log ~/conf/a.jsonl lies in ~/data,",
		"servers: {a: {command: [srv, --db=s.db]}}\nstate: s.db\n" + edit:        "the state ~/conf/s.db",
		"servers: {a: {command: [srv, new]}}\naudit: new/a.jsonl\n" + edit:       "lies in ~/conf/new,",

		serverOnConf + docsOnly + editTool:                                                      "",
		serverOnConf + docsOnly + editTool + "  list: {}":                                       "keeps tools.list from it",
		serverOnConf + docsOnly + editTool + "  move: {capability: files, operation: write}":    "keeps tools.move from it",
		serverOnConf + docsOnly + editTool + "  move: {capability: none, operation: write}":     "",
		serverOnConf + docsOnly + editTool + "shadow: true":                                     "shadow mode",
		serverOnConf + docsOnly + editTool + "resources: ['**']":                                "resources lets it be read",
		serverOnConf + docsOnly + editTool + "resources: ['file:*']":                            "resources lets it be read",
		serverOnConf + docsOnly + editTool + "resources: ['file:docs/**']":                      "",
		serverOnConf + "root: .\n" + readTool + "grants: " + granting("resources: ['file:**']"): "a grant lets tools.read use it",

		"servers: {a: {command: [srv, .]}, b: {command: [srv], prefix: b_}}\n" + docsOnly + editTool + "  b_x: {}":    "",
		"servers: {a: {command: [srv, .], prefix: ed}, b: {command: [srv]}}\n" + docsOnly + editTool + "  x: {}":      "",
		"servers: {a: {command: [srv, .]}, b: {command: [srv]}}\n" + docsOnly + editTool + "  x: {}":                  "keeps tools.x from it",
		"servers: {a: {command: [srv, .], prefix: ed}, b: {command: [srv]}}\n" + docsOnly + editTool + "  edible: {}": "keeps tools.edible from it",
	})
}

func TestOwnFilesUnderAGrant(t *testing.T) {
	const inConf, inSite = "root: .\nstate: s.db\n", "root: ..\nstate: memory\n"
	all := func(denied string) string {
		return granting("resources: ['file:**'], deny_resources: [" + denied + "]")
	}
	tool := func(operation, resource string) string {
		return fmt.Sprintf("tools: {act: {capability: files, operation: %s, resources: ['%s']}}\n", operation, resource)
	}
	closed := all("'file:p.yaml', 'file:s.db*'")
	wantLoads(t, map[string]string{
		inConf + editTool + "grants: " + all(""):                                                         "line 5: the policy ~/conf/p.yaml lies in the folder ~/conf, and a grant lets tools.edit use it",
		inConf + editTool + "grants: " + all("") + "unsafe_own_files_in_reach: true":                     "",
		inConf + readTool + "grants: " + all(""):                                                         "",
		inConf + tool("search", "file:{path}") + "grants: " + all(""):                                    "",
		inConf + editTool + "grants: " + closed:                                                          "",
		inConf + editTool + "grants: " + all("'file:p.yaml', 'file:s.db'"):                               "s.db-wal",
		inConf + editTool + "grants: " + all("'file:p.yaml', 'file:s.db', 'file:*-wal'"):                 "s.db-shm",
		"root: .\n" + editTool + "grants: " + all("'file:p.yaml'"):                                       "the state",
		inConf + editTool + "grants: " + granting("resources: ['file:**/*.md']"):                         "",
		inConf + editTool + "grants: " + granting("resources: ['file:*.yaml']"):                          "the policy",
		inConf + editTool + "grants: " + granting("resources: ['file:**'], tools: []"):                   "",
		inConf + editTool + "scopes:\n  a: " + closed + "  b: " + all(""):                                "the policy",
		inConf + editTool + "scopes:\n  a: " + all("") + "grants: " + closed:                             "",
		inConf + editTool + "scopes:\n  a: [{deny_operations: [write]}]\ngrants: " + all(""):             "the policy",
		inConf + tool("write", "file:docs/{+path}") + "grants: " + all(""):                               "",
		inConf + tool("write", "file:{name}.md") + "grants: " + all(""):                                  "",
		inConf + tool("write", "file:{name}.yaml") + "grants: " + all(""):                                "the policy",
		inConf + tool("write", "{url}") + "grants: " + all(""):                                           "the policy",
		inConf + tool("write", "db:{+table}") + "grants: " + granting("resources: ['file:**', 'db:**']"): "",

		// A folder on the way can be deleted, or moved to where no denial holds.
		inConf + tool("delete", "file:{path}") + "grants: " + closed:                                                       "move or delete ~/conf ",
		inConf + tool("delete", "file:{path}/**") + "grants: " + closed:                                                    "",
		inSite + editTool + "grants: " + all("'file:conf/p.yaml'"):                                                         "move or delete ~/conf ",
		inSite + editTool + "grants: " + all("'file:conf'"):                                                                "",
		inSite + tool("write", "file:{path}/**") + "grants: " + all("'file:conf/p.yaml'"):                                  "",
		inSite + editTool + "grants: " + granting("resources: ['file:conf/**'], deny_resources: ['file:conf/p.yaml']"):     "",
		inSite + editTool + "audit: ../data/up/a.jsonl\ngrants: " + granting("resources: ['file:data/**', 'file:tmp/**']"): "move or delete ~/data ",
	})
}

func TestAPolicyThatIsALinkIsWhereItLeads(t *testing.T) {
	site := newSite(t)
	write(t, filepath.Join(site, "data", "p.yaml"), "version: 1\n"+serverOnData+"tools: {edit: {}}")
	testenv.Symlink(t, filepath.Join(site, "data", "p.yaml"), filepath.Join(site, "conf", "p.yaml"))
	wantText(t, fmt.Sprint(loadOnly(filepath.Join(site, "conf", "p.yaml"))), "lies in "+filepath.Join(site, "data")+",")
}

func TestARefusedFileOpensNothing(t *testing.T) {
	path := saved(t, serverOnConf+"audit: audit.jsonl\ntools: {read: {rate: 1/day}}")
	_, err := policyfile.Load(path, nil)
	if entries := must(os.ReadDir(filepath.Dir(path))); err == nil || len(entries) != 1 {
		t.Errorf("got %v, and the files %v", err, entries)
	}
}

func TestTheHelpersOfClosedFilesAreClosedToo(t *testing.T) {
	s := open(t, "root: .\nstate: s.db\naudit: a.jsonl\ntools: {post: {capability: files, operation: write, resources: ['file:{path}']}}\ngrants: "+
		granting("resources: ['file:**'], deny_resources: ['file:*.yaml', 'file:*.db', 'file:*-wal', 'file:*-shm', 'file:*.jsonl']"))
	s.want("resource_denied", "post", `{"path":"s.db-journal"}`)
	s.want("resource_denied", "post", `{"path":".a.jsonl.head"}`)
	s.want("ran", "post", `{"path":"notes.md"}`)
}

func TestAnEditThatOpensOwnFilesBreaksThePolicy(t *testing.T) {
	const closed = "root: .\ngrants: [{capabilities: [files], operations: [write], resources: ['file:docs/**']}]\n" +
		"tools:\n  post: {capability: files, operation: write, resources: ['file:{path}']}\n"
	for _, c := range []struct{ start, edit string }{
		{closed, strings.Replace(closed, "docs/", "", 1)},
		{serverOnConf + closed, serverOnConf + closed + "  mail: {}"},
		{closed + "  mail: {}", serverOnConf + closed + "  mail: {}"},
		// What was started stays in use until a restart.
		{serverOnConf + closed, closed + "  mail: {}"},
		{"audit: audit.jsonl\n" + closed, strings.Replace(closed, "docs/**", "*.jsonl", 1)},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := openAt(t, saved(t, c.start), mcptest.New)
			s.want("ran", "post", `{"path":"docs/a"}`)
			s.edit(c.edit)
			s.want("unknown", "post", `{"path":"docs/a"}`)
			wantText(t, s.log.String(), "enables nothing", "unsafe_own_files_in_reach")
			s.edit(c.start)
			s.want("ran", "post", `{"path":"docs/a"}`)
		})
	}
}

func TestAnEditThatOpensTheTLSKeyBreaksThePolicy(t *testing.T) {
	const closed = "root: .\ngrants: [{capabilities: [files], operations: [write], resources: ['file:docs/**']}]\n" +
		"tools:\n  post: {capability: files, operation: write, resources: ['file:{path}']}\n"
	synctest.Test(t, func(t *testing.T) {
		s := openAt(t, saved(t, closed), mcptest.New)
		if err := policyops.Of(s.file).GuardTLSKey(filepath.Join(filepath.Dir(s.path), "tls", "key")); err != nil {
			t.Fatal(err)
		}
		s.want("ran", "post", `{"path":"docs/a"}`)
		s.edit(strings.Replace(closed, "docs/", "tls/", 1))
		s.want("unknown", "post", `{"path":"tls/key"}`)
		wantText(t, s.log.String(), "the TLS key", "unsafe_own_files_in_reach")
	})
}
