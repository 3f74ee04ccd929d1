package agentfile

import (
	"fmt"
	"strings"
	"testing"
)

func withKey(line string) string { return strings.Replace(policy, "min_size = 2", line, 1) }

func nested(open, middle, closing string, depth int) string {
	return strings.Repeat(open, depth) + middle + strings.Repeat(closing, depth)
}

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestFilesPastALimitAreRefused(t *testing.T) {
	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	for name, c := range map[string]struct{ content, want string }{
		"size.hcl":         {strings.Repeat("#", maxFileBytes+1), "at most 1024 KiB"},
		"lists.hcl":        {"a = " + nested("[", "", "]", 400_000), "nest more than 32"},
		"one more.hcl":     {"a = " + nested("(", "1", ")", maxDepth+1), "nest more than 32"},
		"blocks.hcl":       {nested("a {\n", "", "}\n", 100), "blocks.hcl:33"},
		"templates.hcl":    {"a = " + nested(`"${`, "1", `}"`, 100), "nest more than 32"},
		"mismatched.hcl":   {"a = " + strings.Repeat("[)", 100), "nest more than 32"},
		"UTF-16.hcl":       {"\xff\xfe" + strings.Repeat("[\x00", 100), "nest more than 32"},
		"ifs.hcl":          {`a = "` + nested("%{if true}", "", "%{endif}", 6000) + `"`, "10000 brackets"},
		"negations.hcl":    {"a = " + strings.Repeat("!", 20_000) + "true", "10000 operators"},
		"sums.hcl":         {"a = " + strings.Repeat("1+", 20_000) + "1", "10000 operators"},
		"keys.hcl":         {withKey(numbered("key_%d = 1\n", 30_000)), "10000 keys"},
		"items.hcl":        {"a = [" + numbered("%d,", 20_000) + "]", "10000 list items"},
		"heredoc.hcl":      {"a = <<END\n" + strings.Repeat("x\n", 400_000) + "END\n", "10000 lines"},
		"dollars.hcl":      {`a = "` + strings.Repeat("$x", 100_000) + `"`, "10000 strings"},
		"exponent.hcl":     {withKey("min_size = 1e99999999"), "exponent.hcl:14 this file is past a limit: a number"},
		"tiny.hcl":         {withKey("min_size = 1E-099999999"), "exponent beyond"},
		"digits.hcl":       {withKey("min_size = " + strings.Repeat("9", 65)), "more than 64 characters"},
		"product.hcl":      {withKey("min_size = " + strings.Repeat("1e99*", 1000) + "1"), "exponent beyond"},
		"text as sum.hcl":  {withKey(`min_size = "1e99999999" + 0`), "exponent beyond"},
		"negated text.hcl": {withKey(`min_size = -"1e99999999"`), "exponent beyond"},
		"loops.hcl":        {withKey(`name = "` + nested("%{for v in "+ten+"}", "x", "%{endfor}", 9) + `"`), "a loop is inside another"},
		"doubling.hcl":     {"a = " + nested("[for v in ", `["x"]`, `: "${v}${v}"]`, 25), "a loop is inside another"},
		"splats.hcl":       {"a = " + nested(ten+"[*][", "0", "]", 12), "a loop is inside another"},
		"long loop.hcl":    {`a = "%{for v in [` + numbered("%d,", 5000) + "]}" + strings.Repeat("x", 900_000) + `%{endfor}"`, "more than 2 KiB"},

		"lists.json":           {`{"a":` + nested("[", "", "]", 400_000) + "}", "nest more than 32"},
		"after a mistake.json": {"{\"a\": x,\n\"b\":" + nested("[", "", "]", 400_000) + "}", "mistake.json:2 this file is past"},
		"keys.json":            {"{" + numbered(`"k%d":1,`, 30_000) + `"z":1}`, "10000 keys"},
		"exponent.json":        {strings.Replace(policyJSON, `"min_size": 2`, `"min_size": -1e99999999`, 1), "exponent beyond"},
	} {
		save(t, map[string]string{name: c.content})
		for _, files := range []Files{Load([]string{name}, nil, nil, noEnv), Load(nil, []string{name}, nil, noEnv)} {
			if got := fmt.Sprint(files.Problems); len(files.Problems) != 1 || files.Problems[0].Warning || !strings.Contains(got, c.want) {
				t.Errorf("%s gave %.300s; want one error with %q", name, got, c.want)
			}
		}
	}
}

func TestFilesWithinTheLimitsAreRead(t *testing.T) {
	const brackets = `[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[ 1e99999999`
	for name, c := range map[string]struct{ content, want string }{
		"deep.hcl":    {withKey("a = " + nested("(", "1", ")", maxDepth-3)), "1"},
		"sum.hcl":     {withKey(`a = -(2 * "3" - 7) == 1 && true`), "true"},
		"number.hcl":  {withKey("a = 1e99 / 1e097"), "100"},
		"loop.hcl":    {withKey(`a = "%{for z in [1, 2]}az${z},%{endfor}%{for z in [3]}az${z}%{endfor}"`), "az1,az2,az3"},
		"text.hcl":    {withKey(`a = "` + brackets + `" # ` + brackets), brackets},
		"heredoc.hcl": {withKey("a = <<END\n" + brackets + "\nEND"), brackets + "\n"},
		"text.json":   {strings.Replace(policyJSON, `"min_size": 2`, `"a": "\"`+brackets+`"`, 1), `"` + brackets},
		"many.hcl":    {numbered(strings.Replace(withKey("a = 1"), `"workers"`, `"p%d"`, 1), 500), "1"},
	} {
		save(t, map[string]string{name: c.content})
		if files := Load(nil, []string{name}, nil, noEnv); len(files.Problems) > 0 || files.Policies[0].Config["a"] != c.want {
			t.Errorf("%s gave %.400v; want a = %q", name, fmt.Sprint(files), c.want)
		}
	}
}
