// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The guest's half of the software PT unit: the kernel's own intel_pt driver,
 * compiled with its MSR and CPUID instructions turned into calls to the unit.
 * For test guests only.
 */
#include <linux/cpu.h>
#include <linux/device.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/slab.h>
#include <asm/cpu_device_id.h>
#include <asm/desc.h>
#include <asm/insn.h>
#include <asm/intel_pt.h>
#include <asm/nmi.h>
#include <asm/tsc.h>

/* Whatever the driver includes must be read before its names are redefined below. */
#if __has_include("asm/cpuid/api.h")
#include <asm/cpuid/api.h>
#include <linux/kvm_types.h>
#endif

#include "hypercall.h"

/* CPUID leaf 0x14 */
#define HAS_PSB_CYC		BIT(1)
#define HAS_IP_FILTER		BIT(2)
#define HAS_MTC			BIT(3)
#define HAS_PTWRITE		BIT(4)
#define HAS_TIMING		(HAS_PSB_CYC | HAS_MTC)
#define OUTPUT_SCHEMES		0x7	/* ToPA, with many entries, and a single range */
#define MTC_PERIODS		0x0249
#define CYC_THRESHOLDS		0x3fff
#define PSB_PERIODS		0x003f

struct profile {
	const char *name;
	u32 features;
	u32 address_ranges;
	u32 style;
};

static const struct profile profiles[] = {
	{ "full", HAS_TIMING | HAS_IP_FILTER | HAS_PTWRITE, 2 },
	{ "skylake", HAS_TIMING | HAS_IP_FILTER, 2 },
	{ "atom", HAS_TIMING | HAS_IP_FILTER | HAS_PTWRITE, 4,
	  SOFTPT_STYLE_LONG_TNT | SOFTPT_STYLE_DEFER_TIP },
	{ "minimal", HAS_IP_FILTER, 2 },
	{ "bare" },
};

static const struct profile *profile;
static char *profile_name = "full";
module_param_named(profile, profile_name, charp, 0444);
MODULE_PARM_DESC(profile, "the kind of PT: full, skylake, atom, minimal or bare");

static unsigned int tsc_ratio(void)
{
	return DIV_ROUND_CLOSEST(tsc_khz, 100000);
}

static u64 unit_read(u32 msr)
{
	if (msr == MSR_PLATFORM_INFO)
		return tsc_ratio() << 8;
	return softpt_call(SOFTPT_READ_MSR, msr, 0);
}

static noinline void unit_write(u32 msr, u64 value)
{
	WARN_ONCE(softpt_call(SOFTPT_WRITE_MSR, msr, value),
		  "a CPU would refuse %#llx in MSR %#x\n", value, msr);
}

static int unit_read_on_cpu(unsigned int cpu, u32 msr, u64 *value)
{
	/* Only asked at the start, when every unit has just been reset. */
	*value = 0;
	return 0;
}

static void unit_cpuid(u32 leaf, u32 subleaf, u32 *eax, u32 *ebx, u32 *ecx, u32 *edx)
{
	bool timing = profile->features & HAS_TIMING;

	*eax = *ebx = *ecx = *edx = 0;
	if (leaf == 0x14 && subleaf == 0) {
		*eax = !!profile->features;
		*ebx = profile->features;
		*ecx = OUTPUT_SCHEMES;
	} else if (leaf == 0x14) {
		*eax = profile->address_ranges | (timing ? MTC_PERIODS << 16 : 0);
		*ebx = timing ? PSB_PERIODS << 16 | CYC_THRESHOLDS : 0;
	} else if (leaf == 0x15 && timing) {
		*eax = SOFTPT_CRYSTAL_TICKS;
		*ebx = SOFTPT_TSC_TICKS;
	}
}

static int unit_pmu_register(struct pmu *pmu, const char *name, int type)
{
	pmu->module = THIS_MODULE;
	return perf_pmu_register(pmu, name, type);
}

#undef rdmsrl
#undef rdmsrq
#undef wrmsrl
#undef wrmsrq
#undef rdmsrl_safe_on_cpu
#undef boot_cpu_has
#define rdmsrl(msr, value)	((value) = unit_read(msr))
#define rdmsrq			rdmsrl
#define wrmsrl			unit_write
#define wrmsrq			unit_write
#define rdmsrl_safe_on_cpu	unit_read_on_cpu
#define rdmsrq_safe_on_cpu	unit_read_on_cpu
#define cpuid(leaf, ...)	unit_cpuid(leaf, 0, __VA_ARGS__)
#define cpuid_count		unit_cpuid
#define boot_cpu_has(feature)	((feature) == X86_FEATURE_INTEL_PT)
#define perf_pmu_register	unit_pmu_register

/* The built-in driver, idle for lack of hardware, already exports these names. */
#undef EXPORT_SYMBOL_GPL
#undef EXPORT_SYMBOL_FOR_KVM
#undef arch_initcall
#undef pr_fmt
#define EXPORT_SYMBOL_GPL(...)
#define EXPORT_SYMBOL_FOR_KVM(...)
#define arch_initcall(...)

#include "intel/pt.c"

/* The PMI is a real NMI, as on hardware. */
static int softpt_nmi(unsigned int type, struct pt_regs *regs)
{
	if (softpt_call(SOFTPT_TAKE_PMI, 0, 0) != 1)
		return NMI_DONE;
	intel_pt_interrupt();
	return NMI_HANDLED;
}

static int __init softpt_init(void)
{
	struct desc_ptr idt;
	int i, err;

	for (i = 0; i < ARRAY_SIZE(profiles); i++)
		if (!strcmp(profile_name, profiles[i].name))
			profile = &profiles[i];
	if (!profile)
		return -EINVAL;

	store_idt(&idt);
	if (softpt_call(SOFTPT_ATTACH, idt.address, profile->style))
		return -ENODEV;
	/* A core that runs faster than the TSC, so that decoders must scale its cycles. */
	softpt_call(SOFTPT_SET_CLOCKS, tsc_ratio(), tsc_ratio() * 5 / 4);

	err = register_nmi_handler(NMI_LOCAL, softpt_nmi, 0, KBUILD_MODNAME);
	if (err)
		return err;
	err = pt_init();
	if (err)
		unregister_nmi_handler(NMI_LOCAL, KBUILD_MODNAME);
	return err;
}
module_init(softpt_init);

static void __exit softpt_exit(void)
{
	perf_pmu_unregister(&pt_pmu.pmu);
	unregister_nmi_handler(NMI_LOCAL, KBUILD_MODNAME);
	/* Two arrays from pt_pmu_hw_init(); the first attribute begins the one. */
	kfree(pt_cap_group.attrs[0]);
	kfree(pt_cap_group.attrs);
}
module_exit(softpt_exit);

MODULE_DESCRIPTION("The intel_pt driver on a software PT unit, for test guests");
MODULE_LICENSE("GPL");
