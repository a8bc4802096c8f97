//! Random values of any type that can be deserialised, so that tests cover new fields and variants by themselves.

use std::sync::Arc;

use boxtop_model::profile::{Frame, Module, Stack, Stacks, Weight};
use boxtop_model::{Key, Part, PartId, Sample, Settings};
use fastrand::Rng;
use jiff::SignedDuration;
use serde::de::value::{Error, U32Deserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};

pub fn any<T: DeserializeOwned>(rng: &mut Rng) -> T {
    T::deserialize(&mut Any(rng)).unwrap()
}

/// Of any magnitude up to `bits`.
pub fn number(rng: &mut Rng, bits: u32) -> u64 {
    rng.u64(..) >> rng.u32(64 - bits..64)
}

/// A run of samples in which parts come, change and go.
pub fn samples(rng: &mut Rng, count: usize) -> Vec<Sample> {
    let keys: Vec<Key> = (0..60).map(|_| any(rng)).collect();
    let settings: Vec<Arc<Settings>> = (0..6).map(|_| any(rng)).collect();
    let module = |rng: &mut Rng| any::<Option<Module>>(rng).map(Arc::new);
    let frames: Vec<_> = (0..8).map(|_| Frame::new(any::<String>(rng), any(rng), module(rng))).collect();
    let mut sample = Sample { end: "2027-01-02T03:00:00Z".parse().unwrap(), host: any(rng), ..Sample::default() };
    let mut next_id = 0;
    let next = |_| {
        sample.span_ns = rng.u64(100_000_000..2_000_000_000);
        sample.end += SignedDuration::from_nanos(sample.span_ns as i64 + rng.i64(-1000..1000));
        sample.totals = any(rng);
        if rng.u8(..20) == 0 {
            Arc::make_mut(&mut sample.host).cpus = any(rng);
        }
        for _ in 0..rng.u8(..3) {
            sample.roster.insert(PartId(next_id), any(rng));
            next_id += rng.u32(1..5);
        }
        (sample.usage, sample.stacks) = (Default::default(), Stacks::default());
        for (id, part) in sample.roster.clone() {
            let gauges =
                Part { threads: any(rng), memory_bytes: any(rng), resident_bytes: any(rng), ..(*part).clone() };
            match rng.u8(..8) {
                0 => drop(sample.roster.remove(&id)),
                1 => drop(
                    sample
                        .roster
                        .insert(id, Part { settings: rng.choice(&settings).unwrap().clone(), ..gauges }.into()),
                ),
                2..5 => drop(sample.roster.insert(id, gauges.into())),
                _ => {}
            }
            if rng.u8(..4) > 0 {
                let repeated = number(rng, 40);
                let entry = |_| {
                    let key = if rng.u8(..10) == 0 { any(rng) } else { *rng.choice(&keys).unwrap() };
                    (key, if rng.u8(..4) == 0 { repeated } else { number(rng, 64) })
                };
                let usage = (0..id.0 % 40).map(entry).collect();
                sample.usage.insert(id, usage);
            }
            for _ in 0..rng.u8(..3) {
                let stack = Stack::new((0..rng.u8(..4)).map(|_| rng.choice(&frames).unwrap().clone()));
                sample.stacks.add(id, any(rng), stack, any::<Weight>(rng));
            }
        }
        sample.clone()
    };
    (0..count).map(next).collect()
}

struct Any<'a>(&'a mut Rng);

macro_rules! integers {
    ($($method:ident: $bits:literal),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.visit_u64(number(self.0, $bits))
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Any<'_> {
    type Error = Error;

    // 56 bits leave room for sums.
    integers!(deserialize_u8: 8, deserialize_u16: 16, deserialize_u32: 32, deserialize_u64: 56);
    integers!(deserialize_i8: 7, deserialize_i16: 15, deserialize_i32: 31, deserialize_i64: 56);
    serde::forward_to_deserialize_any!(char str string bytes byte_buf unit unit_struct identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let characters = ['a', 'b', 'c', '/', '7', ' ', '"', '\\', 'é', '箱'];
        visitor.visit_string((0..self.0.u8(..8)).filter_map(|_| self.0.choice(characters)).collect())
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.0.bool())
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(f64::from(self.0.u16(..)) / 100.0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.u8(..4) == 0 { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let length = self.0.usize(..3);
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Items(self.0, length))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let length = self.0.usize(..3);
        visitor.visit_map(Items(self.0, length))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(Items(self.0, variants.len()))
    }
}

/// So many elements, entries or variants to choose from.
struct Items<'a>(&'a mut Rng, usize);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        let Some(left) = self.1.checked_sub(1) else { return Ok(None) };
        self.1 = left;
        seed.deserialize(&mut Any(self.0)).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_key_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, Error> {
        seed.deserialize(&mut Any(self.0))
    }
}

impl<'de> de::EnumAccess<'de> for Items<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<(T::Value, Self), Error> {
        Ok((seed.deserialize(U32Deserializer::new(self.0.u32(..self.1 as u32)))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Items<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Error> {
        seed.deserialize(&mut Any(self.0))
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Items(self.0, length))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.tuple_variant(fields.len(), visitor)
    }
}
