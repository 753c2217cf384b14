//! Faults of particular processors that change what their traces mean.

use std::fmt;
use std::str::FromStr;

/// A processor, as CPUID names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuModel {
    /// The family, with the extended family added.
    pub family: u16,
    /// The model, with the extended model.
    pub model: u8,
    /// The stepping.
    pub stepping: u8,
}

/// Text that names no [`CpuModel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected FAMILY/MODEL[/STEPPING] in decimal, as /proc/cpuinfo gives them, such as 6/85/4")]
#[non_exhaustive]
pub struct CpuModelError;

impl FromStr for CpuModel {
    type Err = CpuModelError;

    fn from_str(text: &str) -> Result<CpuModel, CpuModelError> {
        let (family, model, stepping) = match text.split('/').map(str::trim).collect::<Vec<_>>()[..] {
            [family, model] => (family, model, "0"),
            [family, model, stepping] => (family, model, stepping),
            _ => return Err(CpuModelError),
        };
        match (family.parse(), model.parse(), stepping.parse()) {
            (Ok(family), Ok(model), Ok(stepping)) => Ok(CpuModel { family, model, stepping }),
            _ => Err(CpuModelError),
        }
    }
}

impl fmt::Display for CpuModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.family, self.model, self.stepping)
    }
}

/// One fault, under the name that Intel's specification updates first gave it.
///
/// Those marked *always tolerated* leave packets that can mean nothing else, so the decoder accepts them from
/// any processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Erratum {
    /// The branch just before a transaction aborts can be traced wrongly.
    Bdm64,
    /// A PSB+ just before tracing starts has a FUP. Always tolerated.
    Bdm70,
    /// An OVF overwrites the end of a CYC.
    Skd007,
    /// No FUP follows an OVF. Always tolerated.
    Skd010,
    /// A VM entry that stops tracing has a FUP, as if it had not run.
    Skd022,
    /// A direct branch out of the traced range gives a TIP.PGD with no address.
    Skl014,
    /// A CYC and an MTC are lost before a PSB.
    Skl168,
    /// A TMA is corrupt, and a byte too long.
    Skz84,
    /// A stray TIP.PGD follows an OVF. Always tolerated.
    Apl11,
    /// A FUP follows an OVF although tracing is off. Always tolerated.
    Apl12,
}

const BROADWELL: &[u8] = &[61, 71, 79, 86];
const SKYLAKE_CLIENT: &[u8] = &[78, 94, 142, 158, 165, 166];
const SKYLAKE_SERVER_TO_ROCKET_LAKE: &[u8] = &[85, 102, 106, 108, 125, 126, 140, 141, 167, 168];
const SAPPHIRE_RAPIDS_ON: &[u8] = &[143, 173, 174, 207];
const HYBRID: &[u8] = &[151, 154, 170, 172, 181, 183, 186, 189, 191, 197, 198, 204, 213];
const APOLLO_LAKE: &[u8] = &[92, 95];
const LATER_ATOM: &[u8] = &[122, 134, 150, 156, 175, 182, 221];

impl Erratum {
    const ALL: [Erratum; 10] = {
        use Erratum::*;
        [Bdm64, Bdm70, Skd007, Skd010, Skd022, Skl014, Skl168, Skz84, Apl11, Apl12]
    };

    /// Intel's name for it, such as `SKL014`.
    pub fn name(self) -> &'static str {
        match self {
            Erratum::Bdm64 => "BDM64",
            Erratum::Bdm70 => "BDM70",
            Erratum::Skd007 => "SKD007",
            Erratum::Skd010 => "SKD010",
            Erratum::Skd022 => "SKD022",
            Erratum::Skl014 => "SKL014",
            Erratum::Skl168 => "SKL168",
            Erratum::Skz84 => "SKZ84",
            Erratum::Apl11 => "APL11",
            Erratum::Apl12 => "APL12",
        }
    }

    fn affects(self, cpu: CpuModel) -> bool {
        let among = |lists: &[&[u8]]| cpu.family == 6 && lists.iter().any(|list| list.contains(&cpu.model));
        let nova_lake = cpu.family == 18 && matches!(cpu.model, 1 | 3);
        let diamond_rapids = cpu.family == 19 && cpu.model == 1;
        match self {
            Erratum::Bdm64 => among(&[BROADWELL]),
            Erratum::Bdm70 => among(&[BROADWELL]) || Erratum::Skd022.affects(cpu),
            Erratum::Skd007 | Erratum::Skd010 | Erratum::Skl168 => among(&[SKYLAKE_CLIENT]),
            Erratum::Skd022 => {
                Erratum::Skl014.affects(cpu)
                    || among(&[SAPPHIRE_RAPIDS_ON, HYBRID])
                    || nova_lake
                    || diamond_rapids
            }
            Erratum::Skl014 => among(&[SKYLAKE_CLIENT, SKYLAKE_SERVER_TO_ROCKET_LAKE]),
            Erratum::Skz84 => among(&[&[85, 106, 108], SAPPHIRE_RAPIDS_ON]) || diamond_rapids,
            Erratum::Apl11 => among(&[APOLLO_LAKE, LATER_ATOM, HYBRID]) || nova_lake,
            Erratum::Apl12 => among(&[APOLLO_LAKE]),
        }
    }
}

/// A set of errata. The default is empty.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Errata(u32);

impl Errata {
    /// Those of a processor; none for one that is not known.
    pub fn of(cpu: CpuModel) -> Errata {
        Erratum::ALL.into_iter().filter(|erratum| erratum.affects(cpu)).fold(Errata(0), Errata::with)
    }

    /// This set and one more.
    #[must_use]
    pub fn with(self, erratum: Erratum) -> Errata {
        Errata(self.0 | 1 << erratum as u32)
    }

    /// Whether `erratum` is in the set.
    #[inline]
    pub fn has(self, erratum: Erratum) -> bool {
        self.0 & 1 << erratum as u32 != 0
    }

    /// Its members.
    pub fn iter(self) -> impl Iterator<Item = Erratum> {
        Erratum::ALL.into_iter().filter(move |&erratum| self.has(erratum))
    }
}

impl fmt::Debug for Errata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
