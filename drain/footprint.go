package drain

type lifecycle struct {
	Hook    string
	Sidecar bool
}

// footprint adds up tasks as the scheduler does: those that never run at the same time share their room.
type footprint struct {
	throughout, before, main, after Resources
	// Reserved cores are never shared.
	cores    int
	coresCPU int64
}

func (f *footprint) add(when lifecycle, cores int, cpu, memoryMB int64) {
	if cores > 0 {
		f.cores, f.coresCPU, cpu = f.cores+cores, f.coresCPU+cpu, 0
	}
	stage := &f.main
	switch {
	case when.Hook == "prestart" && when.Sidecar:
		stage = &f.throughout
	case when.Hook == "prestart":
		stage = &f.before
	case when.Hook == "poststop":
		stage = &f.after
	}
	stage.CPU += cpu
	stage.MemoryMB += memoryMB
}

func (f *footprint) peak(diskMB int64) Resources {
	return Resources{
		CPU:      f.coresCPU + f.throughout.CPU + max(f.before.CPU, f.main.CPU, f.after.CPU),
		MemoryMB: f.throughout.MemoryMB + max(f.before.MemoryMB, f.main.MemoryMB, f.after.MemoryMB),
		DiskMB:   diskMB,
	}
}
