//! Reads the fields of a timestamp from a text, by a format.

use arrow::array::timezone::Tz;
use chrono::{Days, NaiveDate, NaiveDateTime, TimeDelta, Weekday};

use super::format::{DAYS, Item, MONTHS, digits};
use super::moment::{add, to_utc, zone_named};
use crate::functions::rowwise::Fallible;

const DEFAULT_YEAR: u32 = 1900;

/// Gives UTC. A text that names no zone is in `session`.
pub(super) fn parse(text: &str, format: &[Item], session: Option<Tz>) -> Fallible<NaiveDateTime> {
    let mut fields = Fields {
        rest: text.trim_ascii_start(),
        numbers: [None; 128],
        month: None,
        is_afternoon: None,
        offset: None,
        zone: session,
    };
    let mut follows_space = false;
    for item in format {
        let is_space = matches!(item, Item::Literal(space) if space.is_ascii_whitespace());
        match *item {
            _ if is_space && follows_space => {}
            _ if is_space => {
                if fields
                    .take_while(usize::MAX, u8::is_ascii_whitespace)
                    .is_empty()
                {
                    return Err("expected a space".into());
                }
            }
            Item::Literal(character) => {
                let rest = fields.rest.strip_prefix(character);
                fields.rest = rest.ok_or_else(|| format!("expected '{character}'"))?;
            }
            Item::Number(letter, _) => fields.read_number(letter)?,
            Item::Name(letter) => fields.read_name(letter)?,
        }
        follows_space = is_space;
    }
    if !fields.rest.trim_ascii().is_empty() {
        return Err(format!("'{:.100}' is left over", fields.rest));
    }
    let clock = fields.clock()?;
    match fields.offset {
        Some(seconds) => add(clock, TimeDelta::seconds(-seconds)),
        None => to_utc(clock, fields.zone),
    }
}

/// What has been read of a text.
struct Fields<'a> {
    rest: &'a str,
    /// By the letter of the specifier. `%y` is kept as `%Y`, `%I` as `%H`, and fractions as `%n`.
    numbers: [Option<u32>; 128],
    /// A month that was given by name.
    month: Option<u32>,
    is_afternoon: Option<bool>,
    offset: Option<i64>,
    zone: Option<Tz>,
}

impl<'a> Fields<'a> {
    /// Takes at most `most` ASCII characters.
    fn take_while(&mut self, most: usize, is_taken: fn(&u8) -> bool) -> &'a str {
        let length = self.rest.bytes().take(most).take_while(is_taken).count();
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn get(&self, letter: char) -> Option<u32> {
        self.numbers[letter as usize]
    }

    fn read_number(&mut self, letter: char) -> Fallible<()> {
        let text = self.take_while(digits(letter), u8::is_ascii_digit);
        let number: u32 = text
            .parse()
            .map_err(|_| format!("expected a number for %{letter}"))?;
        let range = match letter {
            'm' | 'I' => 1..=12,
            'd' => 1..=31,
            'j' => 1..=366,
            'u' => 1..=7,
            'w' => 0..=6,
            'U' | 'W' => 0..=53,
            'V' => 1..=53,
            'H' => 0..=23,
            'M' | 'S' => 0..=59,
            _ => 0..=u32::MAX,
        };
        if !range.contains(&number) {
            return Err(format!("{number} is out of range for %{letter}"));
        }
        if "UWVjGu".contains(letter) && self.get(letter).is_some() {
            return Err(format!("%{letter} is given twice"));
        }
        let (letter, number) = match letter {
            'y' => ('Y', number + if number < 69 { 2000 } else { 1900 }),
            'I' => ('H', number),
            'g' | 'f' | 'n' => ('n', number * 10_u32.pow(9 - text.len() as u32)),
            _ => (letter, number),
        };
        self.numbers[letter as usize] = Some(number);
        Ok(())
    }

    fn read_name(&mut self, letter: char) -> Fallible<()> {
        let length = if letter.is_lowercase() { 3 } else { usize::MAX };
        match letter {
            'a' | 'A' => {
                _ = self
                    .choose(&DAYS, length)
                    .ok_or("expected the name of a day")?
            }
            'b' | 'h' | 'B' => {
                self.month = Some(
                    self.choose(&MONTHS, length)
                        .ok_or("expected the name of a month")?
                        + 1,
                );
            }
            'p' => {
                self.is_afternoon =
                    Some(self.choose(&["AM", "PM"], 2).ok_or("expected AM or PM")? == 1)
            }
            'z' => {
                self.offset = Some(
                    self.read_offset()
                        .ok_or("expected an offset such as +09:00")?,
                )
            }
            _ => {
                self.rest = self.rest.trim_ascii_start();
                let is_of_name = |c: &u8| c.is_ascii_alphanumeric() || b"_/+-:".contains(c);
                let name = self.take_while(usize::MAX, is_of_name);
                // A name beside an offset only repeats it.
                if self.offset.is_none() {
                    self.zone = Some(zone_named(name)?);
                }
            }
        }
        Ok(())
    }

    /// Reads the first `length` letters of one of the names, and gives its position.
    fn choose(&mut self, names: &[&str], length: usize) -> Option<u32> {
        names.iter().zip(0..).find_map(|(name, position)| {
            let name = &name[..length.min(name.len())];
            let (start, rest) = self.rest.split_at_checked(name.len())?;
            self.rest = start.eq_ignore_ascii_case(name).then_some(rest)?;
            Some(position)
        })
    }

    fn read_offset(&mut self) -> Option<i64> {
        let sign = if self.choose(&["+", "-"], 1)? == 0 {
            1
        } else {
            -1
        };
        let mut seconds = 0;
        for unit in [3600, 60, 1] {
            let rest = self
                .rest
                .strip_prefix(':')
                .filter(|_| unit < 3600)
                .unwrap_or(self.rest);
            match rest.as_bytes() {
                [tens @ b'0'..=b'9', ones @ b'0'..=b'9', ..] => {
                    seconds += unit * i64::from((tens - b'0') * 10 + ones - b'0');
                    self.rest = &rest[2..];
                }
                _ if unit == 3600 => return None,
                _ => break,
            }
        }
        Some(sign * seconds)
    }

    fn clock(&self) -> Fallible<NaiveDateTime> {
        let [hour, minute, second, fraction] =
            ['H', 'M', 'S', 'n'].map(|letter| self.get(letter).unwrap_or(0));
        let hour = match self.is_afternoon {
            Some(_) if hour > 12 => return Err(format!("there is no hour {hour} with AM or PM")),
            Some(is_afternoon) => hour % 12 + 12 * u32::from(is_afternoon),
            None => hour,
        };
        let clock = self
            .date()?
            .and_then(|date| date.and_hms_nano_opt(hour, minute, second, fraction));
        Ok(clock.ok_or("there is no such date")?)
    }

    /// A month or a day of one outweighs any week, and any day of the year.
    fn date(&self) -> Fallible<Option<NaiveDate>> {
        let year = self.get('Y').unwrap_or(DEFAULT_YEAR) as i32;
        let by_month = || {
            let month = self.get('m').or(self.month);
            NaiveDate::from_ymd_opt(year, month.unwrap_or(1), self.get('d').unwrap_or(1))
        };
        let after =
            |start: Option<NaiveDate>, days: u32| start?.checked_add_days(Days::new(days.into()));
        // Week 1 starts on the year's first Sunday or Monday.
        let by_week = |week: u32, first: Weekday| {
            let first_day = first.num_days_from_sunday();
            let weekday = self.get('w').map_or(0, |day| (day + 7 - first_day) % 7);
            let start = NaiveDate::from_weekday_of_month_opt(year, 1, first, 1);
            after(start?.checked_sub_days(Days::new(7)), week * 7 + weekday)
        };
        Ok(
            match ['U', 'W', 'j', 'V', 'G'].map(|letter| self.get(letter)) {
                _ if self.get('m').or(self.get('d')).is_some() => by_month(),
                [None, None, None, None, None] => by_month(),
                [None, None, None, None, _] if self.get('Y').is_some() => by_month(),
                [Some(week), None, None, None, None] => by_week(week, Weekday::Sun),
                [None, Some(week), None, None, None] => by_week(week, Weekday::Mon),
                [None, None, Some(day), None, None] => {
                    after(NaiveDate::from_yo_opt(year, 1), day - 1)
                }
                [None, None, None, week, year] if self.get('Y').is_none() => {
                    let start = NaiveDate::from_isoywd_opt(
                        year.unwrap_or(DEFAULT_YEAR) as i32,
                        1,
                        Weekday::Mon,
                    );
                    after(
                        start,
                        (week.unwrap_or(1) - 1) * 7 + self.get('u').unwrap_or(1) - 1,
                    )
                }
                _ => return Err("its specifiers of weeks, days and years don't go together".into()),
            },
        )
    }
}
