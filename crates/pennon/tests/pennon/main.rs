mod fixture;
mod generated;
mod library;
mod logic;
mod plans;
