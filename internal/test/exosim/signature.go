package exosim

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// signed checks a request's signature without the SDK, so that a mistake there cannot hide itself.
func signed(request *http.Request, body []byte) bool {
	header, ok := strings.CutPrefix(request.Header.Get("Authorization"), "EXO2-HMAC-SHA256 ")
	fields := map[string]string{}
	for field := range strings.SplitSeq(header, ",") {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	query := request.URL.Query()
	names := slices.Sorted(maps.Keys(query))
	expires, err := strconv.ParseInt(fields["expires"], 10, 64)
	if !ok || err != nil || expires < time.Now().Unix() || fields["credential"] != apiKey ||
		fields["signed-query-args"] != strings.Join(names, ";") {
		return false
	}
	var values strings.Builder
	for _, name := range names {
		values.WriteString(query.Get(name))
	}
	mac := hmac.New(sha256.New, []byte(apiSecret))
	mac.Write([]byte(strings.Join([]string{
		request.Method + " " + request.URL.EscapedPath(), string(body), values.String(), "", fields["expires"],
	}, "\n")))
	return fields["signature"] == base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
