package usage

import (
	"os"
	"testing"
	"time"
)

// formatOne is a stored format. A later release may add columns and keys, and must go on reading and continuing this.
var formatOne = map[string]string{
	allocationsFile: `start_s,duration_s,count,cpu_mhz,memory_mb,type,devices,wait_s,namespace,job,parent_job,group,pool,server_id,alloc_id,alloc_status
946684798.5,60,1,100,250,batch,,1.5,default,'=web,,g,web,a,alloc-1,running
946684798.5,0,1,100,250,batch,,1.5,default,etl/periodic-946684800,etl,g,web,a,alloc-2,complete
`,
	serversFile: `start_s,duration_s,unused_s,hours,price_per_hour,pool,size,zone,cpu_mhz,memory_mb,devices,boot_s,name,server_id,node_id,server_status
946684800,60,,0.0167,0.25,web,small,az1,1000,1000,,30,name-a,a,node-a,running
`,
	stateFile: `{"version":1,"pool":"web","watched":[{"from":"2000-01-01T00:01:00Z","to":"2000-01-01T00:01:00Z"}],` +
		`"position":{"index":3,"time":"2000-01-01T00:00:00Z"},"servers":{"a":{"pool":"web","nodes":["node-a"],"listed":"2000-01-01T00:01:00Z"}}}`,
}

func (w *world) asInFormatOne() {
	w.addServer("a", 0.25)
	w.run("a", "=web")
	w.end(w.run("a", "etl/periodic-946684800"))
	time.Sleep(time.Minute)
}

func TestFormatIsWritten(t *testing.T) {
	inWorld(t, func(w *world) {
		w.asInFormatOne()
		w.writeAfter(0)
		for name, want := range formatOne {
			if got, err := os.ReadFile(w.place.Dir + "/os-nova-web/" + name); string(got) != want {
				t.Errorf("%s is\n%s\nwant\n%s\n%v", name, got, want, err)
			}
		}
		if got := sealedName(serversFile, time.Now()); got != "servers-20000101T000100Z.csv" {
			t.Errorf("a sealed file is named %s", got)
		}
	})
}

func TestFormatOneIsContinued(t *testing.T) {
	inWorld(t, func(w *world) {
		w.asInFormatOne()
		must(t, os.Mkdir(w.place.Dir+"/os-nova-web", 0o700))
		for name, content := range formatOne {
			must(t, os.WriteFile(w.place.Dir+"/os-nova-web/"+name, []byte(content), 0o600))
		}
		w.end("alloc-1")
		w.writeAfter(time.Minute)
		w.want("a running 2m0s", "alloc-1 complete 1m0s", "alloc-2 complete 0s")
	})
}

func TestPoolsFolderStaysInsideTheLogs(t *testing.T) {
	if got := (Location{Dir: "/logs", Driver: "exoscale", Pool: "../a b"}).Folder(); got != "/logs/exoscale-..%2Fa+b" {
		t.Errorf("got %s", got)
	}
}
