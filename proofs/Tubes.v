(** Tubes. No operation on a piece loses a point, so the least low end of an ending return bounds every run. *)

From VerifiedBounds Require Export Forms.

(** ** Vectors and forms *)

Definition put {A} (v : nat -> A) (s : nat) (a : A) : nat -> A := fun i => if i =? s then a else v i.
Definition without (s : nat) (v : vector) : vector := fun i => if i <? s then v i else v (S i).
Definition size (n : nat) (a : vector) : R := sum n (fun i => Rabs (a i)).

Lemma dot_without n s a e : (s <= n)%nat -> dot (S n) a e = a s * e s + dot n (without s a) (without s e).
Proof.
  unfold dot, without. induction 1 as [|n later IH].
  - simpl. rewrite Rplus_comm. f_equal. apply sum_ext. intros i ->%Nat.ltb_lt. reflexivity.
  - simpl in *. rewrite IH, (proj2 (Nat.ltb_ge n s) later). ring.
Qed.

(** An unused symbol may take any coefficient [c] and any value [t]. *)
Lemma dot_put n s a e c t : (s < n)%nat -> a s = 0 -> dot n (put a s c) (put e s t) = dot n a e + c * t.
Proof.
  intros index zero. destruct n; [lia|]. rewrite !(dot_without n s), zero by lia.
  replace (dot n _ _) with (dot n (without s a) (without s e)); [unfold put; rewrite Nat.eqb_refl; ring|].
  apply sum_ext. intros i _. unfold without, put.
  destruct (Nat.ltb_spec i s), (Nat.eqb_spec i s), (Nat.eqb_spec (S i) s); reflexivity || lia.
Qed.

Lemma put_inside n e s t : inside n cube e -> -1 <= t <= 1 -> inside n cube (put e s t).
Proof. intros small ? i index. unfold put. destruct (i =? s); auto. Qed.

Lemma term_size a t : -1 <= t <= 1 -> - Rabs a <= a * t <= Rabs a.
Proof. unfold Rabs. destruct (Rcase_abs a); nra. Qed.

Lemma dot_size n a e : inside n cube e -> - size n a <= dot n a e <= size n a.
Proof.
  unfold size, dot. induction n as [|n IH]; intros small; simpl; [lra|].
  pose proof (term_size (a n) (e n) (small n ltac:(lia))). specialize (IH ltac:(intros i ?; apply small; lia)). lra.
Qed.

Definition radius (n : nat) (f : form) : R := size n (weights f) + error f.
Definition apart (n : nat) (f g : form) : R := size n (fun i => weights f i - weights g i).

Lemma within_radius n e f v : inside n cube e -> encloses n e f v -> middle f - radius n f <= v <= middle f + radius n f.
Proof. intros small. pose proof (dot_size n (weights f) e small). unfold encloses, radius. lra. Qed.

Lemma dot_apart n e f g : inside n cube e -> - apart n f g <= dot n (weights f) e - dot n (weights g) e <= apart n f g.
Proof.
  intros small. replace (dot n (weights f) e) with (dot n (fun i => weights f i - weights g i) e + dot n (weights g) e).
  - pose proof (dot_size n (fun i => weights f i - weights g i) e small). unfold apart. lra.
  - unfold dot. rewrite <- sum_plus. apply sum_ext; intros; ring.
Qed.

(** ** Pieces *)

Record piece := { symbols : nat; row : nat -> form; range : box }.

Section Pieces.
(** The number of rows. Within a step, every quantity so far is a row. *)
Variable m : nat.

Definition holds (p : piece) (e v : vector) : Prop :=
  inside (symbols p) cube e /\ inside m (range p) v /\
  forall i, (i < m)%nat -> encloses (symbols p) e (row p i) (v i).
Definition covers (p : piece) (v : vector) : Prop := exists e, holds p e v.

Definition unused (s : nat) (p : piece) : Prop :=
  (s < symbols p)%nat /\ forall i, (i < m)%nat -> weights (row p i) s = 0.

Definition with_rows (p : piece) (n : nat) (rows : nat -> form) : piece := Build_piece n rows (range p).

Lemma same_ranges p e v n rows e' : holds p e v -> inside n cube e' ->
  (forall i, (i < m)%nat -> encloses (symbols p) e (row p i) (v i) -> encloses n e' (rows i) (v i)) ->
  covers (with_rows p n rows) v.
Proof. intros (_ & ranged & enclosed) small rule. exists e'. split; [|split]; simpl; auto. Qed.

(** *** A fresh symbol *)

Definition fresh (p : piece) : piece :=
  with_rows p (S (symbols p)) (fun i => let f := row p i in
    Build_form (middle f) (put (weights f) (symbols p) 0) (error f)).

Theorem fresh_unused p : unused (symbols p) (fresh p).
Proof. split; simpl; [lia|]. intros. unfold put. rewrite Nat.eqb_refl. reflexivity. Qed.

Theorem fresh_sound p v : covers p v -> covers (fresh p) v.
Proof.
  intros (e & held). apply (same_ranges _ _ _ _ _ (put e (symbols p) 0) held).
  - intros i index. unfold put. destruct (Nat.eqb_spec i (symbols p)); [simpl; lra | apply held; lia].
  - intros i _. unfold encloses, dot; simpl. erewrite (sum_ext _ (fun j => put _ _ _ j * _)).
    2: { intros j ?. unfold put. destruct (Nat.eqb_spec j (symbols p)); [lia | reflexivity]. }
    unfold put. rewrite Nat.eqb_refl. lra.
Qed.

(** *** Naming the error of row [r] as symbol [s]. A disturbance is a flat row, named. *)

Definition name (r s : nat) (p : piece) : piece :=
  with_rows p (symbols p) (fun i => let f := row p i in
    Build_form (middle f) (put (weights f) s (if i =? r then error f else 0)) (if i =? r then 0 else error f)).

Lemma share_of bound x : - bound <= x <= bound -> exists t, -1 <= t <= 1 /\ x = bound * t.
Proof.
  intros. destruct (Req_dec bound 0); [exists 0; lra|]. exists (x / bound).
  assert (x = bound * (x / bound)) by (field; assumption). assert (0 < bound) by lra. repeat split; nra.
Qed.

Theorem name_sound r s p v : (r < m)%nat -> unused s p -> covers p v -> covers (name r s p) v.
Proof.
  intros named (index & zero) (e & held). pose proof held as (small & _ & enclosed).
  destruct (share_of _ _ (enclosed r named)) as (t & unit & share).
  apply (same_ranges _ _ _ _ _ (put e s t) held); [apply put_inside; assumption|].
  intros i ?. unfold encloses; simpl. rewrite dot_put by auto. destruct (Nat.eqb_spec i r) as [->|]; lra.
Qed.

(** *** Giving up symbol [s]. The later ones move down. *)

Definition give_up (s : nat) (p : piece) : piece :=
  with_rows p (pred (symbols p)) (fun i => let f := row p i in
    Build_form (middle f) (without s (weights f)) (error f + Rabs (weights f s))).

Theorem give_up_sound s p v : (s < symbols p)%nat -> covers p v -> covers (give_up s p) v.
Proof.
  intros index (e & held). pose proof held as (small & _). apply (same_ranges _ _ _ _ _ (without s e) held).
  - intros i ?. unfold without. destruct (i <? s); [apply small | apply (small (S i))]; lia.
  - intros i _. pose proof (term_size (weights (row p i) s) (e s) (small s index)).
    unfold encloses. destruct (symbols p) as [|n]; [lia|]. rewrite (dot_without n s) by lia. simpl. lra.
Qed.

(** *** Cutting, flattening and rounding *)

(** Each end of [q] is outside [p]'s range or form. Each form is flat, or its error pays for its change. *)
Definition settles (p q : piece) : Prop :=
  symbols q = symbols p /\ forall i, (i < m)%nat ->
  let n := symbols p in let f := row p i in let g := row q i in
  let l := Rmax (low (range p) i) (middle f - radius n f) in
  let h := Rmin (high (range p) i) (middle f + radius n f) in
  low (range q) i <= l /\ h <= high (range q) i /\
  (error f + Rabs (middle f - middle g) + apart n f g <= error g \/
   (forall s, weights g s = 0) /\ middle g - error g <= l /\ h <= middle g + error g).

Theorem settle_sound p q v : settles p q -> covers p v -> covers q v.
Proof.
  intros (same & rule) (e & small & ranged & enclosed). exists e. unfold holds. rewrite same.
  split; [exact small | split]; intros i index; destruct (rule i index) as (below & above & change);
    destruct (ranged i index) as (l & h), (within_radius _ _ _ _ small (enclosed i index)) as (l' & h');
    pose proof (Rmax_lub _ _ _ l l'); pose proof (Rmin_glb _ _ _ h h'); [lra|].
  specialize (enclosed i index). unfold encloses in *. destruct change as [paid | (flat & ends)].
  - pose proof (dot_apart _ _ (row p i) (row q i) small).
    pose proof (term_size (middle (row p i) - middle (row q i)) 1). lra.
  - unfold dot. rewrite sum_zero by (intros; rewrite flat; ring). lra.
Qed.

(** *** Joining *)

Definition mean (f g : form) : vector := fun s => (weights f s + weights g s) / 2.
Definition half_gap (f g : form) : R := (middle f - middle g) / 2.

Definition join_forms (n : nat) (spare : option nat) (f g : form) : form :=
  let c := (middle f + middle g) / 2 in let e := Rmax (error f) (error g) + apart n f g / 2 in
  match spare with
  | Some s => Build_form c (put (mean f g) s (half_gap f g)) e
  | None => Build_form c (mean f g) (e + Rabs (half_gap f g))
  end.

Definition join (spare : option nat) (p q : piece) : piece := {|
  symbols := symbols p;
  row i := join_forms (symbols p) spare (row p i) (row q i);
  range := {| low i := Rmin (low (range p) i) (low (range q) i); high i := Rmax (high (range p) i) (high (range q) i) |}
|}.

Definition joinable (spare : option nat) (p q : piece) : Prop :=
  symbols q = symbols p /\ forall s, spare = Some s -> unused s p /\ unused s q.

(** The spare symbol is 1 on the first piece, and -1 on the second. *)
Lemma join_forms_sound n spare f g e (first : bool) v :
  inside n cube e -> (forall s, spare = Some s -> (s < n)%nat /\ mean f g s = 0) ->
  encloses n e (if first then f else g) v ->
  encloses n (match spare with Some s => put e s (if first then 1 else -1) | None => e end) (join_forms n spare f g) v.
Proof.
  intros small free. pose proof (dot_apart n e f g small). pose proof (term_size (half_gap f g) 1).
  pose proof (Rmax_l (error f) (error g)). pose proof (Rmax_r (error f) (error g)).
  assert (2 * dot n (mean f g) e = dot n (weights f) e + dot n (weights g) e).
  { unfold dot, mean. rewrite <- sum_plus, <- sum_scale. apply sum_ext; intros; field. }
  unfold encloses. destruct spare as [s|]; simpl; [rewrite dot_put by (apply free; reflexivity)|];
    unfold half_gap in *; destruct first; lra.
Qed.

Theorem join_sound spare p q v : joinable spare p q -> covers p v \/ covers q v -> covers (join spare p q) v.
Proof.
  intros (same & free) either.
  assert (exists first : bool, covers (if first then p else q) v) as (first & e & small & ranged & enclosed)
    by (destruct either; [exists true | exists false]; assumption).
  replace (symbols (if first then p else q)) with (symbols p) in * by (destruct first; auto).
  exists (match spare with Some s => put e s (if first then 1 else -1) | None => e end). split; [|split].
  - destruct spare; [apply put_inside; [|destruct first; lra]|]; exact small.
  - intros i index. destruct (ranged i index). simpl.
    destruct first; split; eauto using Rle_trans, Rmin_l, Rmin_r, Rmax_l, Rmax_r.
  - intros i index. apply join_forms_sound; [exact small | | destruct first; auto].
    intros s ((? & in_p) & _ & in_q)%free. unfold mean. rewrite in_p, in_q by assumption. split; [assumption|lra].
Qed.

(** *** Narrowing by "row [r] is at most [limit]", and rescaling the symbols to what is left *)

Definition room (p : piece) (r : nat) (limit : R) : R := limit - middle (row p r) + radius (symbols p) (row p r).

Theorem no_room p r limit v : (r < m)%nat -> covers p v -> v r <= limit -> 0 <= room p r limit.
Proof.
  intros index (e & small & _ & enclosed). pose proof (within_radius _ _ _ _ small (enclosed r index)).
  unfold room. lra.
Qed.

Lemma least_on_cube n a : least n a cube = -1 * size n a.
Proof.
  unfold size. rewrite <- sum_scale. apply sum_ext. intros. unfold least_term, Rmin, Rabs; simpl.
  destruct (Rle_dec _ _), (Rcase_abs _); lra.
Qed.

Theorem narrow_piece_sound p r limit centre half v :
  let rest := narrow (weights (row p r)) (room p r limit) cube in
  (forall s, (s < symbols p)%nat -> centre s - half s <= low rest s /\ high rest s <= centre s + half s) ->
  (r < m)%nat -> covers p v -> v r <= limit ->
  covers (with_rows p (symbols p) (fun i => rescale (symbols p) centre half (row p i))) v.
Proof.
  intros rest spans index (e & held) below. pose proof held as (small & _ & enclosed).
  assert (kept : inside (symbols p) rest e).
  { apply (narrow_form_sound _ _ _ _ _ _ _ small (enclosed r index) below).
    unfold form_floor, room, radius. rewrite least_on_cube. lra. }
  destruct (rescale_sound (symbols p) centre half e) as (e' & small' & rescaled).
  - intros s symbol. specialize (spans s symbol). specialize (kept s symbol). lra.
  - apply (same_ranges _ _ _ _ _ e' held); auto.
Qed.

(** *** All that may happen to a branch between two steps, in any order *)

Inductive becomes (p : piece) : piece -> Prop :=
| unchanged : becomes p p
| by_fresh q : becomes p q -> becomes p (fresh q)
| by_name q r s : becomes p q -> (r < m)%nat -> unused s q -> becomes p (name r s q)
| by_give_up q s : becomes p q -> (s < symbols q)%nat -> becomes p (give_up s q)
| by_settling q q' : becomes p q -> settles q q' -> becomes p q'
| by_join_first spare q other : becomes p q -> joinable spare q other -> becomes p (join spare q other)
| by_join_second spare q other : becomes p q -> joinable spare other q -> becomes p (join spare other q).

Theorem becomes_sound p q v : becomes p q -> covers p v -> covers q v.
Proof. induction 1; eauto using fresh_sound, name_sound, give_up_sound, settle_sound, join_sound. Qed.

End Pieces.

(** ** Tubes *)

Record branch := { result : piece; may_end : bool; may_continue : bool }.

Section Tubes.
Variables (d : nat) (s : system vector).

(** The rows are the [d] states, and then the return so far, which multipliers may have lowered. *)
Definition point (x : vector) (paid : R) : vector := put x d paid.
Definition reaches (p : piece) (x : vector) (paid : R) : Prop :=
  exists lowered, lowered <= paid /\ covers (S d) p (point x lowered).

(** *** Multipliers *)

(** [ab - B a - A b + A B], from the forms of [a], [b] and [ab]. *)
Definition corner (A B : R) (fa fb fab : form) : form :=
  add (add fab (constant (A * B))) (add (scale (- B) fa) (scale (- A) fb)).

(** The low end of the return is then that of its form. *)
Definition take_off (weight : R) (g : form) (p : piece) : piece :=
  let f := add (row p d) (scale (- weight) g) in {|
  symbols := symbols p;
  row := put (row p) d f;
  range := {| low := put (low (range p)) d (middle f - radius (symbols p) f); high := high (range p) |}
|}.

Lemma corner_sign multiplier (high_a high_b : bool) a b la ha lb hb :
  0 <= multiplier -> la <= a <= ha -> lb <= b <= hb ->
  0 <= (if xorb high_a high_b then - multiplier else multiplier) *
       ((a - if high_a then ha else la) * (b - if high_b then hb else lb)).
Proof.
  intros. destruct high_a, high_b; simpl; rewrite <- ?Ropp_mult_distr_l, ?Ropp_mult_distr_r;
    apply Rmult_le_pos; nra.
Qed.

(** The symbols [e] stay as they are, so the next multiplier may follow. *)
Theorem take_off_sound p e x paid weight A B fa fb fab a b :
  holds (S d) p e (point x paid) ->
  encloses (symbols p) e fa a -> encloses (symbols p) e fb b -> encloses (symbols p) e fab (a * b) ->
  0 <= weight * ((a - A) * (b - B)) ->
  exists lowered, lowered <= paid /\ holds (S d) (take_off weight (corner A B fa fb fab) p) e (point x lowered).
Proof.
  intros (small & ranged & enclosed) has_a has_b has_ab sign.
  set (lowered := paid + - weight * (a * b + A * B + (- B * a + - A * b))).
  assert (less : lowered <= paid) by (unfold lowered; lra).
  assert (new : encloses (symbols p) e (add (row p d) (scale (- weight) (corner A B fa fb fab))) lowered).
  { specialize (enclosed d ltac:(lia)). unfold point, put in enclosed. rewrite Nat.eqb_refl in enclosed.
    unfold corner, lowered. auto 6 using add_encloses, scale_encloses, constant_encloses. }
  pose proof (within_radius _ _ _ _ small new). exists lowered. split; [exact less|].
  split; [exact small | split]; intros i index; specialize (ranged i index); specialize (enclosed i index);
    cbn [take_off symbols row range low high]; unfold point, put in *; destruct (i =? d); assumption || lra.
Qed.

(** *** The horizon *)

Variable tube : nat -> list piece.
Variable branches : nat -> piece -> list branch.
Variable lower : R.

(** The step encloses. Where the run goes on, [result] is taken after the multipliers. *)
Hypothesis endings_enclosed : forall k p x paid r t y,
  In p (tube k) -> covers (S d) p (point x paid) -> moves s k x r t y -> is_last s k t ->
  exists w, In w (branches k p) /\ may_end w = true /\ low (range (result w)) d <= paid + discount s ^ k * r.
Hypothesis moves_enclosed : forall k p x paid r y,
  In p (tube k) -> covers (S d) p (point x paid) -> moves s k x r false y -> (S k < horizon s)%nat ->
  exists w, In w (branches k p) /\ may_continue w = true /\ reaches (result w) y (paid + discount s ^ k * r).

Hypothesis endings_count : forall k p w,
  In p (tube k) -> In w (branches k p) -> may_end w = true -> lower <= low (range (result w)) d.
Hypothesis admitted : forall k p w,
  In p (tube k) -> In w (branches k p) -> may_continue w = true ->
  exists q, In q (tube (S k)) /\ becomes (S d) (result w) q.

Lemma tube_bounds k x rewards : run s k x rewards ->
  forall p paid, In p (tube k) -> reaches p x paid -> lower <= paid + discount s ^ k * total (discount s) rewards.
Proof.
  induction 1 as [k x r t y move last | k x r y later move more _ IH];
    intros p paid listed (lowered & less & covered); simpl.
  - destruct (endings_enclosed _ _ _ _ _ _ _ listed covered move last) as (w & taken & ends & below).
    pose proof (endings_count _ _ _ listed taken ends). lra.
  - destruct (moves_enclosed _ _ _ _ _ _ listed covered move more) as (w & taken & on & next & below & arrived).
    destruct (admitted _ _ _ listed taken on) as (q & kept & thinned).
    assert (reached : reaches q y next) by (exists next; split; [lra | eapply becomes_sound; eassumption]).
    specialize (IH _ _ kept reached). simpl in IH. lra.
Qed.

Theorem tube_return_bound (start : vector -> Prop) :
  (forall x, start x -> exists p, In p (tube 0) /\ reaches p x 0) -> bounds s 0 start (fun _ => lower).
Proof.
  intros covered x rewards (p & listed & reached)%covered r.
  pose proof (tube_bounds _ _ _ r _ _ listed reached). simpl in *. lra.
Qed.

End Tubes.
