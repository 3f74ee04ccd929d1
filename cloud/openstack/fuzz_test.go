package openstack

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"
)

func FuzzCloudsYAML(f *testing.F) {
	f.Add([]byte("clouds:\n  a: &a\n    regions: [x]\n    auth: {password: 007}\n  b: {<<: *a}"))
	f.Add([]byte("clouds: &a {b: *a}"))
	quotesNothing := regexp.MustCompile(`^it is not a valid clouds file( near line \d+)?; check its [a-z ,]+punctuation$`)
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := parseTree(text); err != nil && !errors.Is(err, errTooDeep) && !errors.Is(err, errTooMany) && !quotesNothing.MatchString(err.Error()) {
			t.Errorf("the error may quote the file: %v", err)
		}
	})
}

func FuzzListing(f *testing.F) {
	f.Add([]byte(`{"servers":[{"id":"a","image":"","addresses":{"n":[{"addr":"::1"}]},"fault":{"message":"x"}}],"servers_links":[{"rel":"next"}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		p := &provider{session: &session{}, serverSpec: &serverSpec{}, pool: cloud.PoolSpec{Name: testPool}}
		decoder := json.NewDecoder(bytes.NewReader(body))
		_, err := readPage(decoder, "servers", func(s *server) error { p.instance(s); return nil })
		var whole map[string]json.RawMessage
		if err == nil && (json.Unmarshal(body[:decoder.InputOffset()], &whole) != nil || whole["servers"] == nil) {
			t.Errorf("%q passed for a whole page", body)
		}
	})
}

func FuzzRefusal(f *testing.F) {
	f.Add("Invalid input. Value: ", "", []byte("#cloud-config"))
	f.Add("'", "' is too long", []byte("token: 12345"))
	f.Fuzz(func(t *testing.T, before, after string, userData []byte) {
		userData = append([]byte("#!/bin/sh"), userData...)
		encoded := base64.StdEncoding.EncodeToString(userData)
		body, err := json.Marshal(map[string]any{"badRequest": map[string]string{"message": before + encoded + after}})
		must(t, err)
		r, secrets := request{service: nova}, new(redact.Filter)
		secrets.SentUserData(userData)
		for _, body := range [][]byte{body, []byte(before + encoded + after)} {
			if text := r.refusal(http.StatusBadRequest, body, secrets).Error(); strings.Contains(text, encoded) || strings.Contains(text, "\n") {
				t.Errorf("the error repeats the user data, or is not one line: %q", text)
			}
		}
	})
}

func FuzzFloatingIPMark(f *testing.F) {
	f.Add("a", "a na_server:b")
	f.Add("a", "a")
	f.Fuzz(func(t *testing.T, writer, reader string) {
		const id = "a3dd6d7f-b099-4a33-8b61-431ac513ef37"
		description := (&provider{pool: cloud.PoolSpec{Name: writer}}).ownerMark(id)
		owner, ours := (&provider{pool: cloud.PoolSpec{Name: reader}}).floatingIPOwner(description)
		if ours != (writer == reader) || ours && owner != id {
			t.Errorf("pool %q reads %q as %q, %t", reader, description, owner, ours)
		}
	})
}
