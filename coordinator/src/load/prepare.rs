//! Pins the table, opens the source, and settles the columns and the window. Changes nothing.

use std::sync::Arc;

use arrow::datatypes::Schema;
use reglaze_flow::{
    CursorKind, Error, Feed, Flow, KeyRule, Keyed, OnBadBatch, Resolution, Result, Settings, Strategy, Window, Windowed,
};
use reglaze_lake::{DataFile, Shape, Snapshot};
use reglaze_ledger::Ledger;
use reglaze_plan::{Accepted, Bounds, Doom, Intake, Outcome, Part, Task};
use reglaze_rows::{Conform, Moment, Predicate, Retype, StoredSchema, Transform, cursor_kind, evolve, find_column};
use reglaze_sources::{Opening, Selection, Settled, Source, View};
use reglaze_store::Store;

use super::names::{Follower, cursor_columns, in_table};
use super::reading::Reading;
use super::window::Windowing;
use super::{Load, Method, Names, Progress, Sizes};
use crate::crew::{Crew, ViewPermit};
use crate::target::Target;

/// The table property that names the one flow which may write to a table of key groups.
const OWNER: &str = "reglaze.owner";

pub(crate) struct Planner<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) ledger: Option<&'a Ledger>,
    pub(crate) source: Box<dyn Source>,
    pub(crate) flow: &'a Arc<Flow>,
    pub(crate) request: &'a Accepted,
    pub(crate) target: &'a Target,
    pub(crate) workers: usize,
}

/// Who reads what has to be read before the columns are known.
pub(crate) enum Surveyor<'a, 'crew> {
    Crew(&'a mut Crew<'crew>),
    /// This process, with a scratch folder of its own, for `plan`.
    Here(&'a Store),
}

/// The source's columns, on their way to the table's.
struct Columns {
    settled: Settled,
    /// After `types`, and the transform of that. `None` if the source showed no columns.
    stages: Option<(Retype, Transform)>,
}

impl Planner<'_> {
    pub(super) fn moment(&self) -> Moment {
        Moment { now: self.request.now, zone: self.flow.time_zone }
    }

    /// `None` if there is nothing to do. The window and any warnings go into `outcome`.
    pub(crate) async fn prepare(&self, mut surveyor: Surveyor<'_, '_>, outcome: &mut Outcome) -> Result<Option<Load>> {
        let (flow, part) = (self.flow, &self.request.parts[outcome.part]);
        // The table first. Then a commit that it lacks is a conflict, and one that it has is older than our read.
        let mut snapshot = self.target.snapshot().await?;
        if part.is_repair {
            snapshot.iter_mut().flat_map(|snapshot| &mut snapshot.files).for_each(DataFile::forget_fingerprint);
        }
        snapshot.iter().try_for_each(|snapshot| self.check_table(&snapshot.shape))?;
        outcome.version = snapshot.as_ref().filter(|_| self.target.folder.is_none()).map(|snapshot| snapshot.version);
        let table = snapshot.as_ref().filter(|_| !self.request.reload);

        let mut permit = match &surveyor {
            Surveyor::Crew(crew) if !self.source.needs_window_first() => crew.limits().for_view(flow).await,
            _ => ViewPermit::default(),
        };
        let mut view = self.source.open(self.opening(table).await?).await?;
        let Some((columns, windowing)) = self.settle(view.as_mut(), &mut surveyor, part, table, outcome).await? else {
            view.close().await;
            return Ok(None);
        };
        let Columns { settled, stages } = columns;
        outcome.warn(settled.warnings.iter().cloned());
        let stages = stages.filter(|_| !settled.empty);
        let is_stream = matches!(flow.strategy.feed(), Some(Feed::Stream { .. }));
        let shape = match (&stages, &snapshot) {
            _ if is_stream && settled.progress.is_none() => None,
            (Some((_, transform)), _) => Some(self.shape(transform, snapshot.as_ref(), outcome)?),
            (None, snapshot) => snapshot.as_ref().map(|snapshot| snapshot.shape.clone()),
        };
        let Some(shape) = shape else {
            view.close().await;
            return Ok(None);
        };

        let follower =
            Follower { flow, transform: stages.as_ref().map(|(_, transform)| transform), table: shape.schema() };
        let mut names = follower.names()?;
        let window = outcome.resolved.as_ref().map_or(Window::EVERYTHING, |resolved| resolved.window.clone());
        let has_no_anchor = windowing.is_some_and(|windowing| windowing.has_no_anchor);
        let method = self.method(&follower, &names, &window, has_no_anchor, table, part).await?;
        let table_bytes = table.map_or(0, |table| table.files.iter().map(|file| file.row_bytes()).sum());
        let mut sizes = Sizes::new(self.settings.resources.file_size, table_bytes);

        let mut reading = None;
        if let Some((retype, _)) = &stages {
            let selection = self.selection(retype.schema(), &shape, &mut names, window)?;
            let is_aligned = selection.whole_groups.is_empty() && selection.cursors.len() == 1;
            let cut = view.cut(&selection, sizes.for_source(flow)).await?;
            sizes = Sizes::new(self.settings.resources.file_size, table_bytes.max(cut.bytes));
            let intake = self.intake(cut.shared.clone(), &settled, selection, &shape, &names, &method);
            let mut read = Reading::new(view, intake, cut, is_aligned);
            if read.needs_its_view(self.source.as_ref()) {
                read.keep(std::mem::take(&mut permit));
            } else {
                read.close().await;
            }
            reading = Some(read);
        } else {
            view.close().await;
        }
        if let Method::Keyed(keys, _) = &method {
            names.layout.clone_from(keys);
        }
        let (progress, reload) = (settled.progress, self.request.reload);
        Ok(Some(Load {
            snapshot,
            shape,
            names,
            method,
            reading,
            progress,
            sizes,
            workers: self.workers.max(1),
            reload,
        }))
    }

    fn check_table(&self, shape: &Shape) -> Result<()> {
        shape.check_writable()?;
        if let Some(owner) = shape.property(OWNER).filter(|owner| *owner != self.flow.name) {
            return Err(Error::permanent(format!(
                "{} holds the key groups of the flow {owner:?}, which must be its only writer; use another table",
                self.target.store()
            )));
        }
        if shape.append_only() && (self.request.reload || !matches!(self.flow.strategy, Strategy::Append(_))) {
            return Err(Error::permanent(format!(
                "{} has delta.appendOnly, so no row of it can be replaced; use write_strategy = \"append\", or unset it",
                self.target.store()
            )));
        }
        Ok(())
    }

    async fn opening(&self, table: Option<&Snapshot>) -> Result<Opening> {
        let Some(Feed::Stream { on_bad_batch, .. }) = self.flow.strategy.feed() else {
            return Ok(Opening::State { may_hold: self.flow.max_connections > 1 });
        };
        let stored = Progress { flow: self.flow, table: self.target.store() };
        let progress = match table {
            Some(table) => stored.read(stored.id_in(table).await?).await?,
            None => None,
        };
        Ok(Opening::Stream { progress, on_bad_batch: *on_bad_batch })
    }

    /// Learns the columns and the window, each of which may need the other. `None` if there is nothing to read.
    async fn settle(
        &self,
        view: &mut dyn View,
        surveyor: &mut Surveyor<'_, '_>,
        part: &Part,
        table: Option<&Snapshot>,
        outcome: &mut Outcome,
    ) -> Result<Option<(Columns, Option<Windowing>)>> {
        let window_first = self.source.needs_window_first();
        let Some(rule) = self.flow.strategy.window_rule() else {
            return match surveyor {
                Surveyor::Here(_) if window_first => Ok(None),
                _ => Ok(Some((
                    self.survey(view, surveyor, window_first.then_some(&Window::EVERYTHING), table).await?,
                    None,
                ))),
            };
        };
        let mut columns = match window_first {
            true => None,
            false => Some(self.survey(view, surveyor, None, table).await?),
        };
        let kind_by = |columns: &Option<Columns>| {
            let stages = columns.as_ref().and_then(|columns| columns.stages.as_ref());
            self.cursor_kind(rule, part, stages.map(|(retype, _)| retype.schema().as_ref()), table)
        };
        // A source that was asked with bounds of a wrongly guessed type is asked once more.
        for _ in 0..2 {
            let windowing = self.resolve(rule, part, kind_by(&columns)?, table).await?;
            let resolved = match &windowing.resolution {
                Resolution::Window(resolved) => resolved,
                Resolution::Backwards(window, warning) => {
                    outcome.window = Bounds::from(window);
                    outcome.warn([warning.clone()]);
                    return Ok(None);
                }
            };
            let is_same = outcome.resolved.as_ref().is_some_and(|asked| asked.window == resolved.window);
            outcome.resolve(resolved.clone());
            if window_first && matches!(surveyor, Surveyor::Crew(_)) && (columns.is_none() || !is_same) {
                columns = Some(self.survey(view, surveyor, Some(&resolved.window), table).await?);
            }
            if kind_by(&columns)? == windowing.kind {
                outcome.warn(resolved.warnings.iter().cloned());
                return Ok(columns.map(|columns| (columns, Some(windowing))));
            }
        }
        Err(Error::permanent("the cursor's type changes from one read to the next; fix it in types"))
    }

    async fn survey(
        &self,
        view: &mut dyn View,
        surveyor: &mut Surveyor<'_, '_>,
        window: Option<&Window>,
        table: Option<&Snapshot>,
    ) -> Result<Columns> {
        let (flow, mut findings) = (self.flow, Vec::new());
        let surveys = view.surveys(window)?;
        match surveyor {
            Surveyor::Crew(crew) => {
                let orders =
                    (1..).zip(surveys).map(|(number, survey)| (format!("survey {number}"), Task::Survey(survey)));
                findings.extend(crew.run(orders.collect()).await?.into_iter().map(|report| report.finding));
            }
            Surveyor::Here(scratch) => {
                for survey in &surveys {
                    findings.push(self.source.survey(survey, scratch).await?);
                }
            }
        }
        let expected = |column: &str| {
            let field = in_table(flow, table?.shape.schema(), column).filter(|_| !is_added(flow, column))?;
            Some(field.data_type().clone())
        };
        let settled = view.settle(findings, &expected).await?;
        if settled.schema.fields().is_empty() {
            return Ok(Columns { settled, stages: None });
        }
        let retype = Retype::new(&settled.schema, &flow.columns, flow.time_zone)?;
        let stages = match Transform::new(retype.schema(), &flow.columns.transform, self.moment()) {
            Ok(transform) => Some((retype, transform)),
            // With no values, a text source cannot tell the types that the transform needs.
            Err(_) if settled.empty => None,
            Err(error) => return Err(error),
        };
        Ok(Columns { settled, stages })
    }

    fn shape(&self, transform: &Transform, snapshot: Option<&Snapshot>, outcome: &mut Outcome) -> Result<Shape> {
        let flow = self.flow;
        for cursor in cursor_columns(&flow.strategy) {
            transform.follow(cursor, "cursor_column", false)?;
        }
        let old = snapshot.map(|snapshot| &snapshot.shape);
        let (kept, rules) = (old.filter(|_| !self.request.reload), old.map(Shape::rules).unwrap_or_default());
        let evolution = evolve(kept.map(Shape::schema), transform.schema(), &rules, flow.columns.on_schema_change)?;
        outcome.warn(evolution.warnings);
        let mut shape = match old {
            Some(old) => old.with_schema(&evolution.schema)?,
            None => self.target.new_shape(flow, &evolution.schema, self.request.accepted_at)?,
        };
        if let Some(description) = flow.description.as_ref().filter(|_| self.target.folder.is_none()) {
            shape = shape.with_description(description);
        }
        if matches!(flow.strategy, Strategy::Keyed(Keyed { rule: KeyRule::Groups { .. }, .. })) {
            shape = shape.with_property(OWNER, &flow.name);
        }
        // A rule of the table that cannot be evaluated is refused now, before the source is read.
        Conform::new(transform.schema(), shape.schema(), &shape.rules(), self.moment())?;
        Ok(shape)
    }

    fn predicate(&self) -> Option<&String> {
        let Strategy::ReplaceWhere { predicate, .. } = &self.flow.strategy else { return None };
        Some(self.request.predicate.as_ref().unwrap_or(predicate))
    }

    async fn method(
        &self,
        follower: &Follower<'_>,
        names: &Names,
        window: &Window,
        has_no_anchor: bool,
        table: Option<&Snapshot>,
        part: &Part,
    ) -> Result<Method> {
        let in_window = Doom::Window { columns: names.cursors.clone(), window: window.clone() };
        let keyed = |keys, rule| follower.keyed(keys, rule).map(|(keys, rule)| Method::Keyed(keys, rule));
        Ok(match (&self.flow.strategy, table) {
            (Strategy::Keyed(Keyed { keys, rule, .. }), _) => keyed(keys, rule)?,
            (Strategy::Window(Windowed { fallback_keys: Some(keys), .. }), _) if has_no_anchor => match keys.is_empty()
            {
                false => keyed(keys, &KeyRule::Overwrite)?,
                true => {
                    return Err(Error::permanent(
                        "the table has rows but no cursor value to count a window from; set merge_keys to fall back on, give --start-cursor, or use --reload",
                    ));
                }
            },
            _ if self.request.reload => Method::Replace(Doom::Everything),
            (Strategy::Window(_), _) => Method::Replace(in_window),
            (Strategy::ReplaceWhere { .. } | Strategy::Overwrite { .. }, _) => {
                Method::Replace(self.predicate().cloned().map_or(Doom::Everything, Doom::Predicate))
            }
            (Strategy::Append(Feed::Cursor(_)), Some(table)) => {
                if part.start.is_some() && self.has_rows_in(table, &names.cursors, window).await? {
                    return Err(Error::permanent(format!(
                        "the table already has rows in {window}, which append would double; narrow the bounds, or use delete_insert"
                    )));
                }
                // A new column, or one that the transform computes, may differ although the row is the same.
                let incoming = follower.transform.map(Transform::schema).into_iter().flat_map(|schema| schema.fields());
                let added: Vec<_> = self
                    .flow
                    .columns
                    .transform
                    .add
                    .iter()
                    .map(|(name, _)| self.flow.columns.transform.final_name(name))
                    .collect();
                let stored = table.shape.schema();
                let shared = incoming
                    .filter(|field| !added.contains(field.name()))
                    .filter_map(|field| find_column(stored, field.name(), "").ok());
                Method::AddMissing(in_window, shared.map(|index| stored.field(index).name().clone()).collect())
            }
            (Strategy::Append(_), _) => Method::Replace(Doom::Nothing),
        })
    }

    /// What to ask the source for. `source` has its columns after `types`.
    fn selection(&self, source: &Schema, shape: &Shape, names: &mut Names, window: Window) -> Result<Selection> {
        let (flow, strategy) = (self.flow, &self.flow.strategy);
        let exact = |columns: &[String], role| -> Result<Vec<String>> {
            columns.iter().map(|column| Ok(source.field(find_column(source, column, role)?).name().clone())).collect()
        };
        let mut selection =
            Selection { cursors: exact(cursor_columns(strategy), "cursor_column")?, window, whole_groups: Vec::new() };
        if let Strategy::Keyed(Keyed { keys, rule: KeyRule::Groups { .. }, .. }) = strategy
            && selection.window != Window::EVERYTHING
        {
            selection.whole_groups = exact(keys, "replace_using")?;
        }
        // Where the predicate bounds a column that comes straight from the source, the source can do the cutting.
        let ranges = self.predicate().map(|sql| Predicate::new(sql, shape.schema(), self.moment())).transpose()?;
        for (column, window) in ranges.iter().flat_map(Predicate::ranges).filter(|(_, window)| can_be_asked(window)) {
            let comes_from = source.fields().iter().filter(|field| !is_added(flow, field.name())).find(|field| {
                let stored = in_table(flow, shape.schema(), field.name()).filter(|stored| *stored.name() == column);
                stored.is_some_and(|stored| cursor_kind(stored.data_type()) == cursor_kind(field.data_type()))
            });
            if let Some(field) = comes_from.filter(|_| names.layout.first().is_none_or(|layout| *layout == column)) {
                (selection.cursors, selection.window, names.layout) =
                    (vec![field.name().clone()], window, vec![column]);
                break;
            }
        }
        Ok(selection)
    }

    fn intake(
        &self,
        shared: serde_json::Value,
        settled: &Settled,
        selection: Selection,
        shape: &Shape,
        names: &Names,
        method: &Method,
    ) -> Intake {
        let sequence = match method {
            Method::Keyed(
                _,
                KeyRule::Groups { sequence_by, .. } | KeyRule::Merge { sequence_by: Some(sequence_by), .. },
            ) => Some(sequence_by.clone()),
            _ => None,
        };
        Intake {
            shared,
            source_schema: StoredSchema(settled.schema.clone()),
            selection,
            predicate: self.predicate().cloned(),
            shape: shape.clone(),
            sequence,
            survives_bad_batches: matches!(
                self.flow.strategy.feed(),
                Some(Feed::Stream { on_bad_batch: OnBadBatch::Skip, .. })
            ),
            not_null: names.not_null.clone(),
            key_sets: [&names.unique, &names.unique_key].into_iter().filter(|keys| !keys.is_empty()).cloned().collect(),
        }
    }
}

/// Whether the transform computes a column of this name.
fn is_added(flow: &Flow, column: &str) -> bool {
    flow.columns.transform.add.iter().any(|(name, _)| name.eq_ignore_ascii_case(column))
}

/// A predicate's range may be empty, or end just past a text in a NUL, which no database takes.
fn can_be_asked(window: &Window) -> bool {
    let is_text = window.start.iter().chain(&window.end).any(|bound| bound.kind() == CursorKind::Text);
    !is_text && (window.end.is_none() || window.start < window.end)
}
