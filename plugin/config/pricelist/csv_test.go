package pricelist

import (
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsSpreadsheetsSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("size\tprice\r\nt1.small\t0,02\r\nt1.large\t1,234\r\n")
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]float64{"t1.small": 0.02, "t1.large": 1.234}
	for _, content := range []string{
		"t1.small,0.02\nt1.large,1.234",
		"\uFEFFSize,Price\r\nt1.small,0.02\r\n,\r\nt1.large,1.234\r\nt1.huge,\r\nTotal,1.254\r\n",
		"t1.small;0,02\nt1.large;1,234\n",
		"sep=;\nINSTANCE_TYPE;Hourly  Price\nt1.small;0,02 \x80\nt1.large;1,234\u00a0\x80\n",
		"\"t1.small\", \"0,02\"\n\"t1.large\", \"1,234\"\n",
		"# from the portal\nt1.small,$0.02/h\nt1.large, $ 1.234 ,\n",
		"Name,Cost,Note\nt1.small,0.02,old; slow\nt1.large,1.234,\n",
		"Flavor,Price,Storage price per hour\nt1.small,0.02,0.5\nt1.large,1.234,0.7\n",
		"Flavor,Hours used,Price\nt1.small,700,0.02\nt1.large,30,1.234\n",
		"Prices 2026,,\nRegion,Size,Price per month,Flavor,Price per hour\ngva,10,14.60,t1.small,CHF 2E-02\ngva,40,\"1,000.50\",t1.large,CHF 1.234\n",
		",price,size\n,0.02,t1.small\n,price,size\n,1.234,t1.large\n,1.234,t1.large\n",
		utf16,
	} {
		if got, err := ParseCSV([]byte(content)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gave %v, %v", content, got, err)
		}
	}
}

func TestAnErrorNamesTheCauseAndQuotesNothing(t *testing.T) {
	for content, want := range map[string]string{
		"":                                          "holds no prices",
		"hunter:x:0:0:hunter,,,:/root:/bin/sh":      "line 1 is not just a size and a price",
		"PK\x03\x04\x00hunter":                      "workbook",
		"a,1\nb,hunter2":                            "line 2, column 2, is no amount",
		"hunter2,n/a\nb,1":                          "line 1 is not just a size and a price",
		"hunter,1\nb,-1":                            "line 2, column 2, is no amount",
		"hunter,1\nb,5¢":                            "is no amount",
		"hunter,1e10":                               "is above",
		"a,1\nhunter,0,02":                          "line 2 is not just a size and a price",
		"size,price\nhunter,0,02":                   "line 2 has more cells than the header",
		"size,price,\nhunter,0,02":                  "line 2 has more cells than the header",
		"hunter;1,234":                              "thousands separator",
		"a;0,02\nhunter;1.234":                      "line 2, column 2, may hold",
		"hunter,1\nhunter,2":                        "line 2, column 2, is a second price",
		"a,$1\nhunter,€1":                           "another currency",
		"a,1\n\"hunter,2\nb,3":                      "line 2 has a quote",
		"size,price,cost\nhunter,1,2":               "columns 2 and 3 may be the price",
		"size,size,price\nhunter,1,2":               "columns 1 and 2 may be the size",
		"size,price,note\n,1,hunter":                "line 2 has a price and no size",
		"size,price,disk\n,a month,GB\nhunter,14,1": "line 2 has a price and no size",
		"hunter,1\nsize,price\nb,2":                 "line 1 has a price above the header",
	} {
		if got, err := ParseCSV([]byte(content)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q gave %v, %v; want %q", content, got, err, want)
		}
	}
}

func TestNoColumnIsTakenForThePriceWithoutItsHeading(t *testing.T) {
	for _, content := range []string{
		"Flavor,vCPUs\nt1.small,2",
		"Flavor,Hours used,EUR\nt1.small,700,14",
		"Flavor,Storage price per hour\nt1.small,0.01",
		"Flavor,Price per month\nt1.small,14",
		"Flavor,Price EUR,Price CHF\nt1.small,1,2",
		"Größe;Betrag\nt1.small;14",
		"Region,Price\ngva,0.02",
		"t1.small,2,4096,0.02",
		"t1.small,2,cores",
		"0.02,t1.small",
	} {
		if got, err := ParseCSV([]byte(content)); err == nil || !strings.Contains(err.Error(), `"size" and the hourly prices' column "price per hour"`) {
			t.Errorf("%q gave %v, %v; want the headings to use", content, got, err)
		}
	}
}

func FuzzParseCSV(f *testing.F) {
	f.Add([]byte("size;price\na;1.234,50 €\nb;0,02\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		prices, _ := ParseCSV(content)
		for size, price := range prices {
			if inRange := price >= 0 && price <= maxPrice; size == "" || !inRange {
				t.Errorf("%q has the price %v", size, price)
			}
		}
	})
}
