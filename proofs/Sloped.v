(** The sloped backup, for any number of dimensions and symbols. Nothing is assumed of the slopes. *)

From VerifiedBounds Require Export Forms.

(** The bound [offset + slope . (x - centre)]. A constant is a plane of slope zero. *)
Record plane := { offset : R; slope : vector }.

(** A cell is worth the largest of its planes: minus infinity if it has none. *)
Record cell := { region : box; centre : vector; planes : list plane }.

(** One way through the step's conditions. Its forms share the symbols, which lie in [domain]: that is
    the cube from -1 to 1, or the part of it that the conditions leave. *)
Record branch := {
  symbols : nat;
  domain : box;
  state_form : nat -> form;
  next_form : nat -> form;
  reward_form : form;
  (** Plain intervals, which can be tighter than the forms. *)
  state_range : box;
  next_range : box;
  reward_low : R;
  may_end : bool;
  may_continue : bool
}.

Section Sloped.
Variables (d : nat) (s : system vector).

Definition rise (a c x : vector) : R := sum d (fun i => a i * (x i - c i)).
Definition height (c : cell) (p : plane) (x : vector) : R := offset p + rise (slope p) (centre c) x.

Definition least_rise (a c : vector) (b : box) : R :=
  least d a {| low i := low b i - c i; high i := high b i - c i |}.

Lemma least_rise_sound a c b x : inside d b x -> least_rise a c b <= rise a c x.
Proof.
  intros H. apply (least_sound d a _ (fun i => x i - c i)). intros i index. specialize (H i index). simpl; lra.
Qed.

Definition rise_form (a c : vector) (x : nat -> form) : form :=
  add_all d (fun i => scale (a i) (add (x i) (constant (- c i)))).

(** [reward - slope . (x - centre)] *)
Definition own_form (w : branch) (c : cell) (p : plane) : form :=
  add (reward_form w) (scale (-1) (rise_form (slope p) (centre c) (state_form w))).

(** [reward - slope . (x - centre) + discount * (plane q of cell j, at next)] *)
Definition objective (w : branch) (c : cell) (p : plane) (j : cell) (q : plane) : form :=
  add (own_form w c p)
      (scale (discount s) (add (constant (offset q)) (rise_form (slope q) (centre j) (next_form w)))).

(** The faces of cell [j], each as "this form's number is at most this limit". *)
Inductive face (w : branch) (j : cell) : form -> R -> Prop :=
| upper_face i : (i < d)%nat -> face w j (next_form w i) (high (region j) i)
| lower_face i : (i < d)%nat -> face w j (scale (-1) (next_form w i)) (- low (region j) i).

(** The boxes that constraint propagation can reach: faces in any order, one after another or side by
    side, with slacks rounded up and ends rounded outward. *)
Inductive narrowed (w : branch) (j : cell) : box -> Prop :=
| from_domain : narrowed w j (domain w)
| by_face b f limit slack :
    narrowed w j b -> face w j f limit -> limit - form_floor (symbols w) f b <= slack ->
    narrowed w j (narrow (weights f) slack b)
| by_intersection b1 b2 b :
    narrowed w j b1 -> narrowed w j b2 ->
    (forall i, (i < symbols w)%nat ->
       low b i <= Rmax (low b1 i) (low b2 i) /\ Rmin (high b1 i) (high b2 i) <= high b i) ->
    narrowed w j b.

(** The reasons for which a next cell may be passed over. *)
Inductive missed (w : branch) (j : cell) : Prop :=
| beyond_face b f limit :
    narrowed w j b -> face w j f limit -> limit < form_floor (symbols w) f b -> missed w j
| out_of_range i :
    (i < d)%nat -> high (next_range w) i < low (region j) i \/ high (region j) i < low (next_range w) i ->
    missed w j
| empty_box b i : narrowed w j b -> (i < symbols w)%nat -> high b i < low b i -> missed w j.

(** [u] is at most [reward - slope . (x - centre)]: by its form on the symbols [b], or by intervals. *)
Definition own_floor (w : branch) (c : cell) (p : plane) (b : box) (u : R) : Prop :=
  u <= form_floor (symbols w) (own_form w c p) b \/
  u <= reward_low w + least_rise (fun i => -1 * slope p i) (centre c) (state_range w).

Definition overlap (a b : box) : box :=
  {| low i := Rmax (low a i) (low b i); high i := Rmin (high a i) (high b i) |}.

(** The offset of [p] is low enough for the moves of [w] into cell [j], going by its plane [q]. *)
Inductive low_enough (w : branch) (c : cell) (p : plane) (j : cell) (q : plane) : Prop :=
| jointly b :
    narrowed w j b -> offset p <= form_floor (symbols w) (objective w c p j q) b -> low_enough w c p j q
| apart b u :
    narrowed w j b -> own_floor w c p b u ->
    offset p <= u + discount s * (offset q + least_rise (slope q) (centre j) (overlap (next_range w) (region j))) ->
    low_enough w c p j q.

Record describes (w : branch) (e x : vector) (r : R) (y : vector) : Prop := {
  in_domain : inside (symbols w) (domain w) e;
  state_enclosed : forall i, (i < d)%nat -> encloses (symbols w) e (state_form w i) (x i);
  next_enclosed : forall i, (i < d)%nat -> encloses (symbols w) e (next_form w i) (y i);
  reward_enclosed : encloses (symbols w) e (reward_form w) r;
  state_in_range : inside d (state_range w) x;
  next_in_range : inside d (next_range w) y;
  reward_in_range : reward_low w <= r
}.

Section OneTransition.
Variables (w : branch) (e x y : vector) (r : R).
Hypothesis described : describes w e x r y.

Lemma face_holds j f limit :
  inside d (region j) y -> face w j f limit -> exists v, encloses (symbols w) e f v /\ v <= limit.
Proof.
  destruct described. intros lands [i index | i index]; specialize (lands i index).
  - exists (y i). split; [auto|lra].
  - exists (-1 * y i). split; [auto using scale_encloses|lra].
Qed.

Theorem narrowed_sound j b : inside d (region j) y -> narrowed w j b -> inside (symbols w) b e.
Proof.
  intros lands. induction 1 as [| b f limit slack _ IH is_face enough | b1 b2 b _ IH1 _ IH2 wider].
  - apply described.
  - destruct (face_holds _ _ _ lands is_face) as (v & ? & ?). eapply narrow_form_sound; eauto.
  - intros i index. specialize (IH1 i index). specialize (IH2 i index). generalize (wider i index).
    unfold Rmax, Rmin. do 2 destruct (Rle_dec _ _); lra.
Qed.

Theorem missed_sound j : missed w j -> ~ inside d (region j) y.
Proof.
  intros [b f limit reached is_face beyond | i index disjoint | b i reached index empty] lands;
    try apply (narrowed_sound _ _ lands) in reached.
  - destruct (face_holds _ _ _ lands is_face) as (v & enclosed & ?).
    pose proof (form_floor_sound _ _ _ _ _ reached enclosed). lra.
  - pose proof (next_in_range _ _ _ _ _ described i index). specialize (lands i index). lra.
  - specialize (reached i index). lra.
Qed.

Lemma rise_encloses n a c f z :
  (forall i, (i < d)%nat -> encloses n e (f i) (z i)) -> encloses n e (rise_form a c f) (rise a c z).
Proof.
  intros H. apply add_all_encloses. intros.
  apply scale_encloses, add_encloses; auto using constant_encloses.
Qed.

Lemma own_encloses c p : encloses (symbols w) e (own_form w c p) (r + -1 * rise (slope p) (centre c) x).
Proof. apply add_encloses; [|apply scale_encloses, rise_encloses]; apply described. Qed.

Lemma own_floor_sound c p b u :
  inside (symbols w) b e -> own_floor w c p b u -> u <= r - rise (slope p) (centre c) x.
Proof.
  intros within [by_form | by_intervals].
  - pose proof (form_floor_sound _ _ _ _ _ within (own_encloses c p)). lra.
  - pose proof (reward_in_range _ _ _ _ _ described).
    pose proof (least_rise_sound (fun i => -1 * slope p i) (centre c) _ _ (state_in_range _ _ _ _ _ described)).
    enough (rise (fun i => -1 * slope p i) (centre c) x = -1 * rise (slope p) (centre c) x) by lra.
    unfold rise. rewrite <- sum_scale. apply sum_ext; intros; ring.
Qed.

Lemma ending_backup c p : own_floor w c p (domain w) (offset p) -> height c p x <= r.
Proof. intros H. apply own_floor_sound in H; [unfold height; lra | apply described]. Qed.

Theorem sloped_backup c p j q :
  inside d (region j) y -> low_enough w c p j q -> height c p x <= r + discount s * height j q y.
Proof.
  intros lands [b reached enough | b u reached own enough]; apply (narrowed_sound _ _ lands) in reached.
  - assert (enclosed : encloses (symbols w) e (objective w c p j q)
                         (r + -1 * rise (slope p) (centre c) x + discount s * height j q y)).
    { apply add_encloses; [apply own_encloses|].
      apply scale_encloses, add_encloses; [apply constant_encloses | apply rise_encloses, described]. }
    pose proof (form_floor_sound _ _ _ _ _ reached enclosed). unfold height at 1. lra.
  - assert (both : inside d (overlap (next_range w) (region j)) y).
    { intros i index. destruct (next_in_range _ _ _ _ _ described i index), (lands i index).
      split; [apply Rmax_lub | apply Rmin_glb]; assumption. }
    apply (least_rise_sound (slope q) (centre j)) in both. apply (own_floor_sound _ _ _ _ reached) in own.
    pose proof (discount_range s). unfold height. nra.
Qed.

End OneTransition.

Variable cells : nat -> list cell.
Variable branches : nat -> cell -> list branch.

(** Plane [p] of cell [c] of step [k] passes the backup. *)
Record backed_up (k : nat) (c : cell) (p : plane) : Prop := {
  transitions_enclosed : forall x r t y, inside d (region c) x -> moves s k x r t y ->
    exists w e, In w (branches k c) /\ describes w e x r y /\ (if t then may_end w else may_continue w) = true;
  successors_covered : forall x r y,
    inside d (region c) x -> moves s k x r false y -> (S k < horizon s)%nat ->
    exists j, In j (cells (S k)) /\ inside d (region j) y;
  below_endings : forall w, In w (branches k c) -> is_last s k (may_end w) -> own_floor w c p (domain w) (offset p);
  below_moves : forall w j,
    In w (branches k c) -> may_continue w = true -> (S k < horizon s)%nat -> In j (cells (S k)) ->
    missed w j \/ exists q, In q (planes j) /\ low_enough w c p j q
}.

(** [p] is a constant no higher than the least that [q] takes on the cell. *)
Definition implied (c : cell) (q p : plane) : Prop :=
  (forall i, slope p i = 0) /\ offset p <= offset q + least_rise (slope q) (centre c) (region c).

Hypothesis all_backed_up : forall k c p,
  In c (cells k) -> In p (planes c) -> backed_up k c p \/ exists q, backed_up k c q /\ implied c q p.

Lemma under_a_backup k c p x : In c (cells k) -> In p (planes c) -> inside d (region c) x ->
  exists q, backed_up k c q /\ height c p x <= height c q x.
Proof.
  intros listed held within. destruct (all_backed_up k c p listed held) as [|(q & ? & flat & lower)].
  - exists p. auto using Rle_refl.
  - exists q. split; [assumption|]. pose proof (least_rise_sound (slope q) (centre c) _ _ within).
    unfold height, rise at 1. rewrite sum_zero by (intros; rewrite flat; ring). lra.
Qed.

Theorem planes_bound k c p :
  In c (cells k) -> In p (planes c) -> bounds s k (inside d (region c)) (height c p).
Proof.
  intros listed held x rewards within r.
  apply (backups_sound s (fun k x v => exists c p,
    In c (cells k) /\ In p (planes c) /\ inside d (region c) x /\ v = height c p x)) with k x; eauto 7;
    clear k c p listed held x rewards within r.
  - intros k x v r t y (c & p & listed & held & within & ->) move last.
    destruct (under_a_backup k c p x listed held within) as (p' & [enclosed _ endings _] & under).
    destruct (enclosed _ _ _ _ within move) as (w & e & taken & described & flagged).
    apply (Rle_trans _ _ _ under), (ending_backup _ _ _ _ _ described), endings; [assumption|].
    destruct last as [->|]; [left|right]; assumption.
  - intros k x v r y (c & p & listed & held & within & ->) move more.
    destruct (under_a_backup k c p x listed held within) as (p' & [enclosed covered _ below] & under).
    destruct (enclosed _ _ _ _ within move) as (w & e & taken & described & flagged).
    destruct (covered _ _ _ within move more) as (j & next & lands).
    destruct (below w j taken flagged more next) as [passed_over | (q & ? & ?)].
    + destruct (missed_sound _ _ _ _ _ described _ passed_over lands).
    + exists (height j q y). split; [eauto 7|]. apply (Rle_trans _ _ _ under). eapply sloped_backup; eauto.
Qed.

Theorem sloped_return_bound (start : vector -> Prop) (lower : R) :
  (forall x, start x -> exists c p,
     In c (cells 0) /\ In p (planes c) /\ inside d (region c) x /\ lower <= height c p x) ->
  bounds s 0 start (fun _ => lower).
Proof.
  intros covered x rewards starts r. destruct (covered x starts) as (c & p & listed & held & within & ?).
  pose proof (planes_bound _ _ _ listed held _ _ within r). lra.
Qed.

End Sloped.
