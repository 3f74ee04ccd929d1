package userdata

import (
	"encoding/base64"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

const ownPassword = `it's "ours" & only ours`

var ownCredentials = []cloud.Credential{
	{Name: "password", Variables: []string{"OWN_PASSWORD"}, Values: []string{"", ownPassword + "\n"}},
	{Name: "short password", Values: []string{"admin"}},
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// renderWith gives the template this value as the variable VALUE, and as the file "value".
func renderWith(t *testing.T, text, value string, vars map[string]string) error {
	t.Helper()
	source := sourceOf(t, text)
	source.Vars = vars
	write(t, filepath.Join(source.Dir, "value"), value)
	template, err := Load(source, func(name string) string { return map[string]string{"VALUE": value}[name] }, ownCredentials)
	if err != nil {
		t.Fatal(err)
	}
	data, err := template.Render(fields)
	if err != nil && (data != nil || strings.Contains(err.Error(), "ours")) {
		t.Errorf("%s gave %q and %v", text, data, err)
	}
	return err
}

func TestATemplateThatReadsACredentialIsRefusedWhateverItDoesWithIt(t *testing.T) {
	for _, use := range []string{
		`{{ $v }}`, `{{ $v | base64 | base64 }}`, `{{ printf "%x" $v }}`, `{{ js $v }}`, `{{ slice $v 0 4 }} {{ slice $v 4 }}`,
		`{{ range len $v }}{{ index $v . }},{{ end }}`,
	} {
		for _, read := range []string{`env "VALUE"`, `file "value"`} {
			wantRefusal(t, renderWith(t, "{{ $v := "+read+" }}"+use, ownPassword, nil), "line 1: "+read+" holds the plugin's own password")
		}
		wantRefusal(t, renderWith(t, "{{ $v := .Vars.v }}"+use, "", map[string]string{"v": ownPassword}), `"v" in user_data_vars holds`)
	}
	wantRefusal(t, renderWith(t, "{{ printf `%x` `"+ownPassword+"` }}", "", nil), "its text holds")
	wantRefusal(t, renderWith(t, ownPassword[:9]+`{{ env "VALUE" }}`, ownPassword[9:], nil), "the user data holds")
	wantRefusal(t, renderWith(t, `{{ env "OWN_PASSWORD" "" }}`, "", nil), `env "OWN_PASSWORD" holds`)
}

func TestACredentialIsFoundHoweverAFileWritesIt(t *testing.T) {
	wrapped := encoded("abc" + ownPassword)
	for _, value := range []string{
		`{"password": "it's \"ours\" & only ours"}`,
		`password: 'it''s "ours" & only ours'`,
		"password: >\n  it's \"ours\"\n  & only ours",
		"https://me:it%27s+%22ours%22+%26+only+ours@example.com",
		"content: " + encoded(ownPassword+"z"), "content: " + encoded("a"+ownPassword+"z"), "content: " + encoded("ab"+ownPassword+"z"),
		"content: |\n  " + wrapped[:16] + "\n  " + wrapped[16:],
		string(compress([]byte(ownPassword + strings.Repeat(" ours", 50)))),
		encoded(string(compress([]byte(ownPassword + strings.Repeat(" ours", 50))))),
		"auth: {password: admin}", `export OS_PASSWORD="admin"`, encoded("secret = 'admin'\n"),
	} {
		wantRefusal(t, renderWith(t, `{{ file "value" }}`, value, nil), "holds the plugin's own")
	}
}

func TestOtherSecretsAndCommonWordsReachTheServer(t *testing.T) {
	for _, value := range []string{"admin", "users: [admin]", "password: administrator", `it's "ours" & theirs`, "OWN_PASSWORD=another-one"} {
		if err := renderWith(t, `{{ env "VALUE" }} {{ file "value" }}`, value, nil); err != nil {
			t.Errorf("%q gave %v", value, err)
		}
	}
}
